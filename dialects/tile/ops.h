// The ops of the author's program. ops.td has their meaning.
#pragma once

#include <mlir/Bytecode/BytecodeOpInterface.h>
#include <mlir/IR/OpDefinition.h>
#include <mlir/IR/OpImplementation.h>
#include <mlir/Interfaces/SideEffectInterfaces.h>

#include "dialects/tile/types.h"

#define GET_OP_CLASSES
#include "dialects/tile/ops.h.inc"
