// Plain products, and those of a Mixture of Experts, which have a different size for each expert.

#include "blas.h"

#include <algorithm>

#include "blas_library.h"

namespace tenon::cuda {
namespace {

using namespace blas;

struct Prepared {
  Tensor out;
  Factor left;
  Factor right;

  // cuBLAS cannot see the addresses in a table on the GPU, so for tensor cores it assumes that they are
  // aligned.
  bool can_be_grouped() const {
    const bool uses_tensor_cores =
        out.element_size() == 2 || precision_of(out.dtype()) == CUBLAS_COMPUTE_32F_FAST_TF32;
    return !uses_tensor_cores || (left.is_aligned() && right.is_aligned() && starts_aligned(out.data_ptr()) &&
                                  out.size(2) * out.element_size() % 16 == 0);
  }
};

// cuBLAS's grouped kernels save launches, but its plain ones are faster once a product outlasts its launch.
// These are the multiply-adds at which the two tie on an H100, where a grouped kernel pads the rows to whole
// tiles.
bool is_worth_a_call(const Prepared& product) {
  const Tensor& out = product.out;
  const double multiply_adds = static_cast<double>(detail::round_up(out.size(1), 64) * out.size(2)) *
                               static_cast<double>(product.left.matrices.size(2));
  return multiply_adds >= (out.element_size() == 2 ? 1.5e9 : 2.5e8);
}

// Returns false, with nothing computed, if cuBLAS has no grouped kernel for these products.
bool multiply_as_group(const std::vector<Prepared>& products, bool accumulates) {
  const size_t count = products.size();
  std::vector<cublasOperation_t> left_operations(count), right_operations(count);
  std::vector<int> m(count), n(count), k(count), left_leading(count), right_leading(count);
  // cuBLAS may refuse a table that does not itself start at a multiple of 16 bytes.
  const size_t table_step = count + count % 2;
  std::vector<int64_t> addresses(3 * table_step);
  for (size_t i = 0; i < count; ++i) {
    const auto& [out, left, right] = products[i];
    left_operations[i] = left.operation;
    right_operations[i] = right.operation;
    m[i] = narrowed(left.matrices.size(1));
    n[i] = narrowed(right.matrices.size(2));
    k[i] = narrowed(left.matrices.size(2));
    left_leading[i] = narrowed(left.leading);
    right_leading[i] = narrowed(right.leading);
    addresses[i] = reinterpret_cast<int64_t>(left.matrices.data_ptr());
    addresses[table_step + i] = reinterpret_cast<int64_t>(right.matrices.data_ptr());
    addresses[2 * table_step + i] = reinterpret_cast<int64_t>(out.data_ptr());
  }
  const Tensor uploaded = tensor(addresses, products[0].out.options().dtype(kInt64));
  void* const* table = pointer_to<void*>(uploaded);
  const Dtype dtype = products[0].out.dtype();
  const cudaDataType type = type_of(dtype);
  const Tensor alphas = ones({std::ssize(products)}, detail::widened(dtype));
  const Tensor betas = accumulates ? alphas : zeros_like(alphas);
  const std::vector<int> group_sizes(count, 1);
  Handles handles;
  // See Note [Columns].
  const cublasStatus_t status = TENON_BLAS(cublasGemmGroupedBatchedEx)(
      handles.lane().handle, right_operations.data(), left_operations.data(), n.data(), m.data(), k.data(),
      alphas.data_ptr(), table + table_step, type, right_leading.data(), table, type, left_leading.data(),
      betas.data_ptr(), table + 2 * table_step, type, n.data(), narrowed(std::ssize(products)),
      group_sizes.data(), precision_of(dtype));
  if (status == CUBLAS_STATUS_NOT_SUPPORTED) return false;
  check_status(status, "multiplying matrices");
  ++counters.launches;
  return true;
}

void make_wait(const Lane& waiting, const Lane& awaited) {
  check(cudaEventRecord(awaited.event, awaited.stream), "ordering streams");
  check(cudaStreamWaitEvent(waiting.stream, awaited.event, 0), "ordering streams");
}

// On two streams, the next product fills the multiprocessors that the end of the last one leaves idle.
// Tenon's stream waits for the other before any tensor can be freed, so Note [One stream] still holds.
void multiply_one_by_one(const std::vector<Prepared>& products, bool accumulates) {
  const size_t lanes = std::min(products.size(), Handles::kLanes);
  Handles handles;
  const auto join = [&] {
    for (size_t i = 1; i < lanes; ++i) make_wait(handles.lane(), handles.lane(i));
  };
  for (size_t i = 1; i < lanes; ++i) make_wait(handles.lane(i), handles.lane());
  try {
    for (size_t i = 0; i < products.size(); ++i)
      multiply_on(handles.lane(i % lanes), products[i].out, products[i].left, products[i].right, accumulates);
  } catch (const Error&) {
    join();
    throw;
  }
  join();
}

}  // namespace

Tensor readable_by_blas(const Tensor& matrices) { return Factor(matrices).matrices; }

void multiply(const Tensor& out, const Tensor& a, const Tensor& b, bool accumulates) {
  const Factor left(a);
  const Factor right(b);
  multiply_on(Handles().lane(), out, left, right, accumulates);
}

void multiply_each(const std::vector<MatrixProduct>& products, bool accumulates) {
  std::vector<Prepared> grouped;
  std::vector<Prepared> single;
  for (const auto& [out, a, b] : products) {
    const Prepared product{out, Factor(a), Factor(b)};
    (product.can_be_grouped() && !is_worth_a_call(product) ? grouped : single).push_back(product);
  }
  if (grouped.size() < 2 || !multiply_as_group(grouped, accumulates))
    single.insert(single.end(), grouped.begin(), grouped.end());
  multiply_one_by_one(single, accumulates);
}

}  // namespace tenon::cuda
