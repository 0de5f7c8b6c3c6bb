/* Why a message or a row can't be used. */
#pragma once

#include "zipperd/decode/decode.h"

typedef struct {
    zd_cause cause;
    zd_error error;
} zd_fault;

/* Sets the cause and the error text. Evaluates to false, like zd_fail. */
#define ZD_REFUSE(fault, why, ...) ((fault)->cause = (why), zd_fail(&(fault)->error, __VA_ARGS__))
