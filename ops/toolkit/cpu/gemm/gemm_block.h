// One task's share of a product: a block of C, over the whole of k. An element's value depends on the
// product's sizes and steps, but not on the block that it falls in.
#pragma once

#include "gemm.h"

namespace tenon::cpu {

/// With a layer of k, this many columns of B stay in L2.
inline int64_t most_block_columns(const TileKernels& kernels) { return 1024 / kernels.word_bytes; }

struct Block {
  int64_t batch;
  int64_t row;
  int64_t rows;
  int64_t column;
  int64_t columns;
};

/// k is taken in equal layers of whole words, so that a tile's rows of A stay in L1.
int64_t layer_depth(const TileKernels& kernels, int64_t k);

/// Such an A has each k in another cache line, so reading it costs about as much as packing B.
bool has_transposed_a(const Product& product);

/// Unless B is packed already, the block packs what it needs, and has at most most_block_columns columns.
void multiply_block(const Product& product, const Block& block);

/// Whether A has too few rows to repay the packing of B, and the steps let multiply_unpacked do without.
bool has_few_rows(const Product& product);
void multiply_unpacked(const Product& product, const Block& block);

}  // namespace tenon::cpu
