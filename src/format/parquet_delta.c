/*     header   values in a block, miniblocks in a block, values in all, the first value
 *     block    the least delta, a bit width for each miniblock, the miniblocks
 *
 * A miniblock has what each delta exceeds the least by, packed from each byte's lowest bit on. */
#include "parquet_delta.h"

#include "parquet_thrift.h"

enum { width_max = 64 };

zd_delta_decoder zd_delta_open(zd_scan bytes)
{
    zd_delta_decoder decoder = {.scan = bytes};
    uint64_t block_values = zd_take_varint(&decoder.scan);
    decoder.miniblocks = zd_take_varint(&decoder.scan);
    decoder.left = zd_take_varint(&decoder.scan);
    decoder.value = (uint64_t)zd_take_long(&decoder.scan);
    decoder.index = decoder.miniblock_values = block_values / ZD_MAX(decoder.miniblocks, 1);
    if (block_values > INT32_MAX || decoder.miniblocks == 0 || decoder.miniblock_values == 0 ||
        decoder.miniblock_values % 8 != 0)
        zd_scan_break(&decoder.scan);
    return decoder;
}

static void start_miniblock(zd_delta_decoder *decoder)
{
    zd_scan *scan = &decoder->scan;
    if (zd_scan_done(&decoder->widths)) {
        decoder->min_delta = (uint64_t)zd_take_long(scan);
        decoder->widths = zd_scan_of(zd_take(scan, decoder->miniblocks));
    }
    decoder->width = zd_take_byte(&decoder->widths);
    if (decoder->width > width_max)
        zd_scan_break(scan);
    /* Some writers do not pad the last miniblock. */
    size_t padded = decoder->miniblock_values / 8 * decoder->width,
           needed = (ZD_MIN(decoder->left, decoder->miniblock_values) * decoder->width + 7) / 8;
    decoder->bits = zd_take(scan, ZD_MAX(needed, ZD_MIN(padded, zd_scan_rest(scan).len)));
    decoder->index = 0;
}

static uint64_t bits_at(zd_slice bytes, uint64_t first, unsigned count)
{
    uint64_t value = 0;
    for (unsigned taken = 0; taken < count;) {
        uint64_t at = first + taken;
        value |= (uint64_t)((uint8_t)bytes.data[at / 8] >> at % 8) << taken;
        taken += 8 - at % 8;
    }
    return count < width_max ? value & (((uint64_t)1 << count) - 1) : value;
}

uint64_t zd_delta_next(zd_delta_decoder *decoder)
{
    if (decoder->left == 0)
        zd_scan_break(&decoder->scan);
    else if (decoder->is_started && decoder->index == decoder->miniblock_values)
        start_miniblock(decoder);
    if (decoder->scan.broken)
        return 0;
    if (decoder->is_started)
        decoder->value += decoder->min_delta +
                          bits_at(decoder->bits, decoder->index++ * decoder->width, decoder->width);
    decoder->is_started = true;
    decoder->left--;
    return decoder->value;
}

zd_scan zd_delta_rest(zd_delta_decoder decoder)
{
    for (decoder.left -= decoder.left > 0; decoder.left > 0 && !decoder.scan.broken;
         decoder.left -= ZD_MIN(decoder.left, decoder.miniblock_values))
        start_miniblock(&decoder);
    return decoder.scan;
}
