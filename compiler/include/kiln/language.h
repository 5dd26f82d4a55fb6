// The kernel language, without the host API. docs/language.md is its reference.
#pragma once

#include <kiln/arithmetic.h>
#include <kiln/control.h>
#include <kiln/dtype.h>
#include <kiln/error.h>
#include <kiln/kernel.h>
#include <kiln/params.h>
#include <kiln/random.h>
#include <kiln/tensor.h>
#include <kiln/tile.h>
#include <kiln/value.h>
