// The fields of what the compiler caches. A new field of one of these structs must be named here.
#pragma once

#include "runtime/cache/archive.h"
#include "runtime/cuda/nvrtc.h"
#include "runtime/launch/program.h"

namespace kiln::runtime {

KILN_ARCHIVE_FIELDS(SourceLine, file, line)
KILN_ARCHIVE_FIELDS(Expr, op, value, axis, operands)
KILN_ARCHIVE_FIELDS(Dim, name, type, where)
KILN_ARCHIVE_FIELDS(Argument, name, kind, type, extents, where)
KILN_ARCHIVE_FIELDS(Reduction, trips, trip_cycles, part_bytes)
KILN_ARCHIVE_FIELDS(Signature, name, dims, arguments, grid, threads, where, narrow_test, reduction)
KILN_ARCHIVE_FIELDS(TensorFacts, unit_axis, alignment, whole_rows, long_axis)
KILN_ARCHIVE_FIELDS(Variant, tensors, wide, split)
KILN_ARCHIVE_FIELDS(TensorMap, argument, element_bytes, extents, strides, box, swizzle_bytes, edge, is_stored, added)
KILN_ARCHIVE_FIELDS(Parameter, kind, index, value)
KILN_ARCHIVE_FIELDS(Note, where, text)
KILN_ARCHIVE_FIELDS(ReportDigit, extent, axis, stride)
KILN_ARCHIVE_FIELDS(TileReport, name, where, type, shape, shared, reg, lane, warp, offset, bytes, stages, unit_axis,
                    line_bytes, swizzle_bytes)
KILN_ARCHIVE_FIELDS(ScheduleStep, role, depth, kind, note)
KILN_ARCHIVE_FIELDS(BankConflict, where, tile, ways)
KILN_ARCHIVE_FIELDS(Report, instructions, remarks, tiles, schedule, bank_conflicts, placement)
KILN_ARCHIVE_FIELDS(Program, arch, entry, source, precise, lines, signature, variant, parameters, tensor_maps, blocks,
                    persistent, threads, cluster, shared_bytes, dependent_launch, report)
KILN_ARCHIVE_FIELDS(Binary, ptx, cubin, log, registers, spill_store_bytes, spill_load_bytes, stack_bytes, nvrtc_version)

}  // namespace kiln::runtime
