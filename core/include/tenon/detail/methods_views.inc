// Tensor's views; tenon/views.h has the matching functions. Defined in the ops layer.

/// Returns a view of the same elements in another shape. Throws if the strides do not allow such a view;
/// `reshape` makes a copy in that case.
Tensor view(IntArrayRef size) const;
/// Reinterprets the same bytes as elements of another dtype. No gradient flows through the result. This
/// overload is a template so that `view({})` means a shape.
template <std::same_as<Dtype> Type>
Tensor view(Type dtype) const {
  return view_bytes_as(dtype);
}
/// Equivalent to `view(other.sizes())`.
Tensor view_as(const Tensor& other) const;
/// Change the shape. The result is a view if the strides allow one, and otherwise a copy; `unflatten` always
/// returns a view. One size may be -1, and is then inferred.
Tensor reshape(IntArrayRef shape) const;
Tensor reshape_as(const Tensor& other) const;
Tensor flatten(int64_t start_dim = 0, int64_t end_dim = -1) const;
Tensor unflatten(int64_t dim, IntArrayRef sizes) const;
/// `squeeze` removes dimensions of size 1, and ignores a listed dimension of any other size. `unsqueeze`
/// inserts a dimension of size 1.
Tensor squeeze() const;
Tensor squeeze(int64_t dim) const;
Tensor squeeze(IntArrayRef dim) const;
Tensor unsqueeze(int64_t dim) const;
/// Broadcasts dimensions of size 1 to `size` without copying, by giving them a stride of 0. A size of -1
/// leaves its dimension unchanged. `implicit` is ignored.
Tensor expand(IntArrayRef size, bool implicit = false) const;
Tensor expand_as(const Tensor& other) const;

/// Reorder the dimensions. `t` accepts at most two dimensions, and `mT` swaps the last two.
Tensor permute(IntArrayRef dims) const;
Tensor transpose(int64_t dim0, int64_t dim1) const;
Tensor movedim(int64_t source, int64_t destination) const;
Tensor movedim(IntArrayRef source, IntArrayRef destination) const;
Tensor t() const;
Tensor mT() const;

/// These methods change the shape of this tensor in place, and every handle to it sees the change.
Tensor& squeeze_() const;
Tensor& squeeze_(int64_t dim) const;
Tensor& squeeze_(IntArrayRef dim) const;
Tensor& unsqueeze_(int64_t dim) const;
Tensor& transpose_(int64_t dim0, int64_t dim1) const;
Tensor& t_() const;

/// Returns a view of `length` elements along `dim`, beginning at `start`. Throws if the
/// range is out of bounds.
Tensor narrow(int64_t dim, int64_t start, int64_t length) const;
Tensor narrow(int64_t dim, const Tensor& start, int64_t length) const;
/// Returns the slice at `index` along `dim`, without that dimension. A negative index counts from the end.
Tensor select(int64_t dim, int64_t index) const;
/// Returns the view that Python's `start:end:step` selects along `dim`. The bounds are clamped to the size,
/// and the step must be positive.
Tensor slice(int64_t dim = 0, std::optional<int64_t> start = std::nullopt,
             std::optional<int64_t> end = std::nullopt, int64_t step = 1) const;
/// Split this tensor into consecutive views along `dim`. `chunk` may return fewer than `chunks` views, and
/// `unbind` removes the dimension.
std::vector<Tensor> split(int64_t split_size, int64_t dim = 0) const;
std::vector<Tensor> split(IntArrayRef split_sizes, int64_t dim = 0) const;
std::vector<Tensor> split_with_sizes(IntArrayRef split_sizes, int64_t dim = 0) const;
std::vector<Tensor> chunk(int64_t chunks, int64_t dim = 0) const;
std::vector<Tensor> unbind(int64_t dim = 0) const;
/// Returns a view of the elements [i, i + offset] of `dim1` and `dim2`. Both dimensions are removed, and the
/// diagonal becomes the last dimension.
Tensor diagonal(int64_t offset = 0, int64_t dim1 = 0, int64_t dim2 = 1) const;
/// Returns a view of the sliding windows of `size` elements along `dimension`, `step` elements apart.
/// `dimension` then counts the windows, and a new last dimension holds each window's elements.
Tensor unfold(int64_t dimension, int64_t size, int64_t step) const;
/// Returns a view with arbitrary sizes and strides, which must stay within the storage. `storage_offset`
/// counts from the start of the storage, not from this tensor's first element.
Tensor as_strided(IntArrayRef size, IntArrayRef stride,
                  std::optional<int64_t> storage_offset = std::nullopt) const;

/// Equivalent to `select(0, index)`. A tensor `index` must be a 0-dimensional integer.
Tensor operator[](int64_t index) const;
Tensor operator[](const Scalar& index) const;
Tensor operator[](const Tensor& index) const;
/// Indexes like Python's `tensor[...]`. Returns a view, or a copy if any index is a mask or a tensor with
/// at least one dimension.
Tensor index(std::initializer_list<indexing::TensorIndex> indices) const;
Tensor index(ArrayRef<indexing::TensorIndex> indices) const;
// Without these deleted overloads, a literal translation of Python's `t[[0, 1]]` would compile and mean
// `t[0, 1]`. The compiler quotes the line of a deleted function, so the trailing comments reach the user.
void index(detail::NestedIntegers) const = delete;  // a list of indices is a tensor: {tensor({0, 1})}
template <class Values>
void index_put_(detail::NestedIntegers, const Values&) const = delete;  // a list of indices is a tensor
/// Writes `values` to the elements that `index(indices)` would select, or adds them with `accumulate`. If one
/// element is written several times, the last write wins.
Tensor& index_put_(ArrayRef<indexing::TensorIndex> indices, const Tensor& values) const;
Tensor& index_put_(ArrayRef<indexing::TensorIndex> indices, const Tensor& values, bool accumulate) const;
Tensor& index_put_(ArrayRef<indexing::TensorIndex> indices, const Scalar& value) const;
Tensor index_put(ArrayRef<indexing::TensorIndex> indices, const Tensor& values,
                 bool accumulate = false) const;

private:
Tensor view_bytes_as(Dtype dtype) const;

public:
