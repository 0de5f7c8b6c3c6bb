/* The encoding is a series of runs, each of which starts with a varint:
 *
 *     count << 1         One value follows, in whole bytes. It is repeated `count` times.
 *     groups << 1 | 1    Groups of eight values follow, packed from each byte's lowest bit on.
 */
#include "parquet_rle.h"

#include "parquet_thrift.h"

/* With at most 63 groups, the varint of a packed run is one byte, which can be filled in later. */
enum { group_values = 8, packed_values_max = 63 * group_values };

typedef struct {
    zd_buf *out;
    unsigned width;
    size_t header_at; /* of the packed run that is being written */
    unsigned count;   /* of its values */
    uint64_t bits;
    unsigned bit_count;
} packer;

static void end_packed_run(packer *run)
{
    if (run->count > 0)
        run->out->data[run->header_at] = (char)((run->count / group_values) << 1 | 1);
    run->count = 0;
}

static void pack(packer *run, uint32_t value)
{
    if (run->count == 0) {
        zd_buf_reserve(run->out, 1 + packed_values_max / 8 * run->width);
        run->header_at = run->out->len++;
    }
    run->bits |= (uint64_t)value << run->bit_count;
    for (run->bit_count += run->width; run->bit_count >= 8; run->bit_count -= 8, run->bits >>= 8)
        run->out->data[run->out->len++] = (char)run->bits;
    if (++run->count == packed_values_max)
        end_packed_run(run);
}

static void put_repeated(zd_buf *out, zd_rle_run run, unsigned width)
{
    zd_put_varint(out, (uint64_t)run.count << 1);
    for (unsigned shift = 0; shift < width; shift += 8)
        zd_put_byte(out, (int)(run.value >> shift & 0xff));
}

void zd_rle_encode(zd_buf *out, const zd_rle_runs *runs, unsigned width)
{
    packer packed = {.out = out, .width = width};
    size_t repeated_run_bits = 8 * (1 + (width + 7) / 8);
    ZD_EACH (next, *runs) {
        zd_rle_run run = *next;
        /* A packed run can end only after a whole group. */
        for (; run.count > 0 && packed.count % group_values != 0; run.count--)
            pack(&packed, run.value);
        if ((size_t)run.count * width >= repeated_run_bits) {
            end_packed_run(&packed);
            put_repeated(out, run, width);
        } else {
            for (; run.count > 0; run.count--)
                pack(&packed, run.value);
        }
    }
    while (packed.count % group_values != 0)
        pack(&packed, 0);
    end_packed_run(&packed);
}

static uint32_t take_bits(zd_rle_decoder *decoder, unsigned count)
{
    for (; decoder->bit_count < count; decoder->bit_count += 8)
        decoder->bits |= (uint64_t)zd_take_byte(&decoder->scan) << decoder->bit_count;
    uint32_t value = (uint32_t)(decoder->bits & (((uint64_t)1 << count) - 1));
    decoder->bits >>= count;
    decoder->bit_count -= count;
    return value;
}

static void start_run(zd_rle_decoder *decoder)
{
    uint64_t header = zd_take_varint(&decoder->scan);
    decoder->is_packed = header & 1;
    decoder->left = (header >> 1) * (decoder->is_packed ? group_values : 1);
    if (!decoder->is_packed)
        decoder->value = take_bits(decoder, (decoder->width + 7) / 8 * 8);
    if (decoder->left == 0)
        zd_scan_break(&decoder->scan);
}

uint32_t zd_rle_next(zd_rle_decoder *decoder)
{
    if (decoder->left == 0)
        start_run(decoder);
    decoder->left--;
    return decoder->is_packed ? take_bits(decoder, decoder->width) : decoder->value;
}
