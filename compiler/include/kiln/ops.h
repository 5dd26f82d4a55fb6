// The operator library: ready-made kernels that choose their own tiles for the shape and target.
#pragma once

#include <kiln/ops/attention.h>
#include <kiln/ops/by_name.h>
#include <kiln/ops/catalogue.h>
#include <kiln/ops/gemm.h>
#include <kiln/ops/grouped.h>
#include <kiln/ops/hook.h>
#include <kiln/ops/nested.h>
#include <kiln/ops/packed.h>
#include <kiln/ops/prepare.h>
#include <kiln/ops/rowwise.h>
#include <kiln/ops/scaled.h>
#include <kiln/ops/sparse.h>
#include <kiln/ops/tune.h>
