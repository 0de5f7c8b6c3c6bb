/* What the demo's files share. */
#pragma once

#include "command.h"

/* demo_shop.c: a week of orders, and the binlog that tells of them */

enum { ZD_ORDER_STEPS_MAX = 5 };

typedef struct {
    int status;
    int64_t time;
} zd_order_step;

typedef struct {
    char number[16];
    int buyer, price;
    bool closed;
    struct {
        zd_order_step items[ZD_ORDER_STEPS_MAX];
        size_t count;
    } steps;
} zd_order;

/* One message, which describes one step of one order. */
typedef struct {
    size_t order, step;
    int64_t arrival;
} zd_shop_event;

/* The demo shows the first order as its example. That order's payment arrives late, and its
 * shipment arrives twice. Its delivery is not sent, but is held back for the user to load. */
typedef struct {
    const zd_zone *zone;
    ZD_LIST(zd_order) orders;
    ZD_LIST(zd_shop_event) events; /* as they arrive */
    zd_shop_event held_back;
    size_t late, repeated;
} zd_shop;

/* Generates the same orders every time. */
zd_shop zd_shop_make(const zd_zone *zone);
void zd_shop_free(zd_shop *shop);
bool zd_shop_holds_back(const zd_shop *shop, size_t order, size_t step);
/* Appends the event as the JSON that Debezium sends for MySQL. */
void zd_shop_put_event(zd_buf *out, const zd_shop *shop, zd_shop_event event);

/* demo_audit.c */
/* Fails unless the state and the files hold just what the shop did. Counts the versions. */
bool zd_demo_audit(zd_service *service, const zd_table *table, const zd_shop *shop,
                   uint64_t *versions, zd_error *err);

/* demo_folder.c */
/* Makes the folder `wanted` or, if that is NULL, a temporary one. The caller frees its path. */
char *zd_demo_make_folder(const char *wanted, zd_error *err);
/* Writes a config that needs no broker into the folder. Returns a config that reads from Kafka. */
zd_config *zd_demo_make_config(const char *folder, zd_error *err);

/* demo_tour.c */
/* Shows a chain, the files, and what to try next. `call` has the config and the service. */
bool zd_demo_tour(const zd_call *call, const zd_shop *shop, const char *folder, zd_error *err);
