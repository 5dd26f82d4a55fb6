// Arrays on a device, from and to .npy files.
#pragma once

#include <kiln/device.h>
#include <kiln/error.h>

#include <string>

#include "tools/kilnc/npy.h"

namespace kiln::kilnc {

/// Throws an `Error` unless `array`, which is `path`'s, holds elements of `type` for the tensor `name`.
void check_stored_type(const NpyArray& array, const std::string& path, const std::string& name, DType type,
                       const SourceLine& where = {});

/// Fills `array` with NaN where its type has one, else with a pattern that no sound result is likely to be.
void poison(const Array& array);

/// The bytes of its file.
std::string npy_of(const Array& array);

}  // namespace kiln::kilnc
