// All of Kiln's public C++ interface.
#pragma once

#include <kiln/device.h>
#include <kiln/language.h>
#include <kiln/tune.h>
