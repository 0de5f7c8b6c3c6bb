/* The control socket, through which a running service carries out commands. It is in state_dir, and
 * only its owner may use it. */
#pragma once

#include "zipperd/base/console.h"

typedef struct zd_control zd_control;

/* Each request calls the handler on a new thread. */
typedef zd_exit zd_control_handler(void *context, zd_slice request, zd_console *console);

/* The caller must hold the state's lock. */
zd_control *zd_control_start(const char *state_dir, zd_control_handler *handler, void *context,
                             zd_error *err);
/* Interrupts the commands under way, and waits for them. Accepts NULL. */
void zd_control_stop(zd_control *control);

/* *fd is -1 if no service is running. */
bool zd_control_connect(const char *state_dir, int *fd, zd_error *err);
/* Sends the request. Until the command ends, the service prints and opens files through
 * `console`. */
bool zd_control_call(int fd, zd_slice request, zd_console *console, zd_exit *code, zd_error *err);
