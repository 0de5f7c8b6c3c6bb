/* Frames on the control socket: a kind, a 32-bit length, and that many bytes.
 *
 *   client ──► REQUEST
 *          ◄── OUTPUT, LOG, PROGRESS, in any number and order
 *          ◄── OPEN, which the client answers with FILE: a descriptor, or why there is none
 *          ◄── EXIT
 */
#pragma once

#include "zipperd/service/control.h"

#include <sys/un.h>

typedef enum {
    ZD_FRAME_REQUEST = 'q',
    ZD_FRAME_OUTPUT = 'o',
    ZD_FRAME_LOG = 'l', /* the level, then the text */
    ZD_FRAME_PROGRESS = 'p',
    ZD_FRAME_OPEN = 'n',
    ZD_FRAME_FILE = 'f',
    ZD_FRAME_EXIT = 'x',
} zd_frame_kind;

typedef struct {
    zd_frame_kind kind;
    zd_buf bytes;
    int fd; /* or -1 */
} zd_frame;

/* `fd` is sent with the frame, unless it is -1. Both functions return false if the peer has
 * disconnected or sent an invalid frame, or if the peer is slow and this process is stopping. */
bool zd_frame_send(int socket, zd_frame_kind kind, zd_slice bytes, int fd);
bool zd_frame_receive(int socket, zd_frame *frame);
void zd_frame_free(zd_frame *frame);

/* A socket address holds only 107 bytes, so the path names the open folder by its descriptor. */
struct sockaddr_un zd_control_address(int folder_fd);
