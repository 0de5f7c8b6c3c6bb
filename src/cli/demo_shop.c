/* A made-up shop, in the shape that schemas/orders.conf reads. */
#include "demo.h"

#include "zipperd/base/clock.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { unpaid = 1, paid, shipping, received, closed, returned };
enum { payment_step = 1, shipment_step, delivery_step };
enum { order_count = 12000, days_open = 7, late_percent = 4, repeat_percent = 3 };

static const int64_t minute = 60 * ZD_SECOND;
static const int64_t opening_wall = 20000 * ZD_DAY + 9 * ZD_HOUR; /* 2024-10-04 09:00 */

static const char *const buyers[] = {"Li Na",   "Wang Wei", "Zhang Min", "Chen Jie",
                                     "Liu Yan", "Zhao Lei", "Sun Li"};
static const struct {
    int province_code, city_code, district_code;
    const char *province, *city, *district, *street;
} homes[] = {
    {33, 3301, 330106, "Zhejiang", "Hangzhou", "Xihu", "Lingyin"},
    {44, 4403, 440305, "Guangdong", "Shenzhen", "Nanshan", "Yuehai"},
    {51, 5101, 510107, "Sichuan", "Chengdu", "Wuhou", "Yulin"},
};

typedef struct {
    unsigned short state[3];
} random_state;

static int64_t random_between(random_state *rng, int64_t low, int64_t high)
{
    return low + (int64_t)(erand48(rng->state) * (double)(high - low));
}

static bool chance(random_state *rng, int percent)
{
    return random_between(rng, 0, 100) < percent;
}

/* The order's next step, in whole seconds as MySQL's DATETIME has them. */
static void add_step(zd_order *order, int status, int64_t delay)
{
    int64_t last = order->steps.count ? order->steps.items[order->steps.count - 1].time : 0;
    order->steps.items[order->steps.count++] =
        (zd_order_step){status, last + delay - delay % ZD_SECOND};
}

static void add_later_steps(zd_order *order, random_state *rng, bool is_example)
{
    if (!is_example && chance(rng, 10)) {
        add_step(order, closed, 30 * minute);
        return;
    }
    add_step(order, paid, random_between(rng, minute, 25 * minute));
    add_step(order, shipping, random_between(rng, 2 * ZD_HOUR, 20 * ZD_HOUR));
    add_step(order, received, random_between(rng, ZD_DAY, 2 * ZD_DAY));
    add_step(order, !is_example && chance(rng, 5) ? returned : closed,
             random_between(rng, 2 * ZD_HOUR, 3 * ZD_DAY));
}

static void add_order(zd_shop *shop, random_state *rng)
{
    size_t index = shop->orders.count;
    int64_t opening = zd_zone_instant(shop->zone, opening_wall),
            span = days_open * ZD_DAY - opening_wall % ZD_DAY;
    zd_order *order = ZD_PUSH(shop->orders, (zd_order){0});
    (void)snprintf(order->number, sizeof order->number, "%u", 100001 + (unsigned)index);
    order->buyer = (int)random_between(rng, 1000, 5000);
    order->price = (int)random_between(rng, 20, 900) * 100;
    add_step(order, unpaid, opening + span / order_count * (int64_t)index);
    add_later_steps(order, rng, index == 0);

    /* What would happen after the week is over has not happened yet. */
    while (order->steps.items[order->steps.count - 1].time >= opening + span)
        order->steps.count--;
    order->closed = order->steps.items[order->steps.count - 1].status >= closed;
}

bool zd_shop_holds_back(const zd_shop *shop, size_t order, size_t step)
{
    return order == shop->held_back.order && step == shop->held_back.step;
}

/* Goes backwards, since a late step is one that arrives after the step that followed it. */
static void send_order(zd_shop *shop, size_t index, random_state *rng)
{
    const zd_order *order = &shop->orders.items[index];
    int64_t next_arrival = 0;
    for (size_t step = order->steps.count; step-- > 0;) {
        if (zd_shop_holds_back(shop, index, step))
            continue;
        bool late = index == 0 ? step == payment_step : next_arrival && chance(rng, late_percent);
        zd_shop_event event = {index, step, order->steps.items[step].time};
        if (late)
            event.arrival = next_arrival + random_between(rng, minute, 6 * ZD_HOUR);
        shop->late += late;
        next_arrival = event.arrival;
        ZD_PUSH(shop->events, event);

        if (index == 0 ? step == shipment_step : chance(rng, repeat_percent)) {
            event.arrival += random_between(rng, minute, ZD_DAY);
            shop->repeated++;
            ZD_PUSH(shop->events, event);
        }
    }
}

static int compare_arrivals(const void *a, const void *b)
{
    return ZD_COMPARE(((const zd_shop_event *)a)->arrival, ((const zd_shop_event *)b)->arrival);
}

zd_shop zd_shop_make(const zd_zone *zone)
{
    zd_shop shop = {.zone = zone, .held_back = {.order = 0, .step = delivery_step}};
    random_state rng = {{2024, 10, 4}};
    for (size_t i = 0; i < order_count; i++) {
        add_order(&shop, &rng);
        send_order(&shop, i, &rng);
    }
    ZD_SORT(shop.events, compare_arrivals);
    return shop;
}

void zd_shop_free(zd_shop *shop)
{
    free(shop->orders.items);
    free(shop->events.items);
}

/* JSON kept in a text column, so its quotes are escaped. */
static void put_address(zd_buf *out, int buyer)
{
    __typeof__(&homes[0]) home = &homes[(size_t)buyer % ZD_COUNT(homes)];
    zd_buf_printf(out,
                  "\"{\\\"provinceCode\\\":%d,\\\"province\\\":\\\"%s\\\","
                  "\\\"cityCode\\\":%d,\\\"city\\\":\\\"%s\\\","
                  "\\\"districtCode\\\":%d,\\\"district\\\":\\\"%s\\\","
                  "\\\"streetCode\\\":%d001,\\\"street\\\":\\\"%s\\\"}\"",
                  home->province_code, home->province, home->city_code, home->city,
                  home->district_code, home->district, home->district_code, home->street);
}

static void put_row(zd_buf *out, const zd_shop *shop, const zd_order *order, size_t step)
{
    const zd_order_step *steps = order->steps.items;
    int freight = order->price < 9900 ? 800 : 0, discount = order->price < 30000 ? 0 : 3000;
    zd_buf_printf(out,
                  "{\"order_no\":\"%s\",\"order_status\":%d,\"deliver_status\":%d,"
                  "\"product_amount\":%d,\"freight_amount\":%d,\"discount_amount\":%d,"
                  "\"pay_amount\":%d,\"buyer_id\":\"%d\",\"buyer_name\":\"%s\",\"address_info\":",
                  order->number, steps[step].status, step < shipment_step ? 1 : 3, order->price,
                  freight, discount, order->price + freight - discount, order->buyer,
                  buyers[(size_t)order->buyer % ZD_COUNT(buyers)]);
    put_address(out, order->buyer);
    zd_buf_printf(out,
                  ",\"platform\":\"%s\",\"source_name\":\"search\",\"feature\":null,\"is_del\":0,"
                  "\"create_time\":%" PRId64 ",\"modify_time\":%" PRId64 "}",
                  order->buyer % 4 ? "app" : "web",
                  zd_zone_wall(shop->zone, steps[0].time) / ZD_MILLISECOND,
                  zd_zone_wall(shop->zone, steps[step].time) / ZD_MILLISECOND);
}

void zd_shop_put_event(zd_buf *out, const zd_shop *shop, zd_shop_event event)
{
    const zd_order *order = &shop->orders.items[event.order];
    zd_buf_printf(out, "{\"before\":%s", event.step == 0 ? "null" : "");
    if (event.step > 0)
        put_row(out, shop, order, event.step - 1);
    zd_buf_printf(out, ",\"after\":");
    put_row(out, shop, order, event.step);

    /* The log grows with the clock. */
    int64_t time = order->steps.items[event.step].time,
            position = 4 + (time - shop->orders.items[0].steps.items[0].time) / ZD_MILLISECOND;
    zd_buf_printf(out,
                  ",\"source\":{\"connector\":\"mysql\",\"db\":\"trade\",\"table\":\"trade_order\","
                  "\"ts_ms\":%" PRId64 ",\"file\":\"mysql-bin.000001\",\"pos\":%" PRId64
                  ",\"row\":0},\"op\":\"%c\",\"ts_ms\":%" PRId64 "}",
                  time / ZD_MILLISECOND, position, event.step == 0 ? 'c' : 'u',
                  time / ZD_MILLISECOND + 40);
}
