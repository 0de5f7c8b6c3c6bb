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

/* One message. It tells of one step of one order. */
typedef struct {
    size_t order, step;
    int64_t insert;
} zd_shop_event;

/* The first order is the one on show. Its payment comes late and its shipment twice. Its delivery
 * does not come at all, but is held back for the user to load. */
typedef struct {
    const zd_zone *zone;
    ZD_LIST(zd_order) orders;
    ZD_LIST(zd_shop_event) events; /* as they arrive */
    zd_shop_event held_back;
    size_t late, repeated;
} zd_shop;

/* The same shop every time. */
zd_shop zd_shop_make(const zd_zone *zone);
void zd_shop_free(zd_shop *shop);
bool zd_shop_holds_back(const zd_shop *shop, size_t order, size_t step);
/* As Debezium sends it from MySQL. */
void zd_shop_put_event(zd_buf *out, const zd_shop *shop, zd_shop_event event);

/* demo_audit.c */
/* Fails unless the state and the files hold just what the shop did. Counts the versions. */
bool zd_demo_audit(zd_service *service, const zd_table *table, const zd_shop *shop,
                   uint64_t *versions, zd_error *err);

/* demo_folder.c */
/* Makes the folder `wanted` or, if that is NULL, a temporary one. The caller frees its path. */
char *zd_demo_make_folder(const char *wanted, zd_error *err);
/* Leaves a config there that works with no broker, and returns the one that reads from Kafka. */
zd_config *zd_demo_make_config(const char *folder, zd_error *err);

/* demo_tour.c */
/* Shows a chain, the files, and what to try next. `call` has the config and the service. */
bool zd_demo_tour(const zd_call *call, const zd_shop *shop, const char *folder, zd_error *err);
