// A kernel that multiplies a vector by the parameter `factor`.
#pragma once

#include <kiln/language.h>

constexpr int block = 128;

kiln::Kernel scale(const kiln::Params& params);
