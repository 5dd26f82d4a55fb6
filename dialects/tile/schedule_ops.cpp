#include "dialects/tile/types.h"

void kiln::tile::TileDialect::add_schedule_ops() {}
