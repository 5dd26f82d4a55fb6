// The ops that passes add. schedule_ops.td has their meaning.
#pragma once

#include "dialects/tile/ops.h"

#define GET_OP_CLASSES
#include "dialects/tile/schedule_ops.h.inc"
