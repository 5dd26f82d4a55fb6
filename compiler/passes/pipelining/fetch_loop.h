// A fetch as a plain parallel loop.
#pragma once

#include "compiler/support/attributes.h"
#include "compiler/support/builder.h"

namespace kiln::compiler {

/// Copies the window of `fetch` into `tile`.
inline tile::ParallelOp fetch_by_threads(Builder& builder, tile::FetchOp fetch, mlir::Value tile) {
  tile::ParallelOp loop = builder.parallel(
      shape_of(tile), "copy " + name_of(fetch.getTensor()) + " to " + name_of(tile), [&](mlir::ValueRange at) {
        llvm::SmallVector<mlir::Value> indices(fetch.getIndices());
        for (auto [axis, step] : llvm::zip(fetch.getAxes(), at)) indices[axis] = builder(indices[axis]) + step;
        builder.make<tile::StoreOp>(builder.load(fetch.getTensor(), indices), root_of(tile), builder.in_root(tile, at));
      });
  loop->setAttr(streaming_attribute, builder.getUnitAttr());
  return loop;
}

}  // namespace kiln::compiler
