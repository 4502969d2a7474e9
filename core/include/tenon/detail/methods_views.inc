// Tensor's views; tenon/views.h has the matching functions. Defined in the ops layer.

/// The same elements in another shape. Throws where the strides do not allow it; reshape copies then.
Tensor view(IntArrayRef size) const;
/// The same bytes as elements of another dtype, without a gradient. (A template, so that `{}` is a shape.)
template <std::same_as<Dtype> Type>
Tensor view(Type dtype) const {
  return view_bytes_as(dtype);
}
/// `view(other.sizes())`.
Tensor view_as(const Tensor& other) const;
/// A view where the strides allow one, and a copy otherwise; unflatten is always a view. One size may be -1.
Tensor reshape(IntArrayRef shape) const;
Tensor reshape_as(const Tensor& other) const;
Tensor flatten(int64_t start_dim = 0, int64_t end_dim = -1) const;
Tensor unflatten(int64_t dim, IntArrayRef sizes) const;
/// Remove or add dimensions of size 1. A listed dimension of another size stays.
Tensor squeeze() const;
Tensor squeeze(int64_t dim) const;
Tensor squeeze(IntArrayRef dim) const;
Tensor unsqueeze(int64_t dim) const;
/// Repeats dimensions of size 1 with a stride of 0. A size of -1 keeps that one; `implicit` is ignored.
Tensor expand(IntArrayRef size, bool implicit = false) const;
Tensor expand_as(const Tensor& other) const;

/// Reorder the dimensions. `t` takes at most two, and `mT` swaps the last two.
Tensor permute(IntArrayRef dims) const;
Tensor transpose(int64_t dim0, int64_t dim1) const;
Tensor movedim(int64_t source, int64_t destination) const;
Tensor movedim(IntArrayRef source, IntArrayRef destination) const;
Tensor t() const;
Tensor mT() const;

/// These change the shape of this tensor itself, through every handle to it.
Tensor& squeeze_() const;
Tensor& squeeze_(int64_t dim) const;
Tensor& squeeze_(IntArrayRef dim) const;
Tensor& unsqueeze_(int64_t dim) const;
Tensor& transpose_(int64_t dim0, int64_t dim1) const;
Tensor& t_() const;

/// `length` elements from `start` on. Throws unless they all exist.
Tensor narrow(int64_t dim, int64_t start, int64_t length) const;
Tensor narrow(int64_t dim, const Tensor& start, int64_t length) const;
/// Removes the dimension. A negative index counts from the end.
Tensor select(int64_t dim, int64_t index) const;
/// Python's `start:end:step`, with the bounds clamped. The step must be positive.
Tensor slice(int64_t dim = 0, std::optional<int64_t> start = std::nullopt,
             std::optional<int64_t> end = std::nullopt, int64_t step = 1) const;
/// Consecutive views along `dim`. `chunk` may give fewer than asked for, and `unbind` removes the dimension.
std::vector<Tensor> split(int64_t split_size, int64_t dim = 0) const;
std::vector<Tensor> split(IntArrayRef split_sizes, int64_t dim = 0) const;
std::vector<Tensor> split_with_sizes(IntArrayRef split_sizes, int64_t dim = 0) const;
std::vector<Tensor> chunk(int64_t chunks, int64_t dim = 0) const;
std::vector<Tensor> unbind(int64_t dim = 0) const;
/// The elements [i, i + offset] of two dimensions, along a new last one.
Tensor diagonal(int64_t offset = 0, int64_t dim1 = 0, int64_t dim2 = 1) const;
/// Every `step`-th window of `size` elements along `dimension`, laid along a new last dimension.
Tensor unfold(int64_t dimension, int64_t size, int64_t step) const;
/// Any layout within the storage. The offset counts from the start of the storage.
Tensor as_strided(IntArrayRef size, IntArrayRef stride,
                  std::optional<int64_t> storage_offset = std::nullopt) const;

/// `select(0, index)`.
Tensor operator[](int64_t index) const;
Tensor operator[](const Scalar& index) const;
Tensor operator[](const Tensor& index) const;
/// Python's `tensor[...]`: a view, or a copy if an index is a mask or a tensor with dimensions.
Tensor index(std::initializer_list<indexing::TensorIndex> indices) const;
Tensor index(ArrayRef<indexing::TensorIndex> indices) const;
// Python's `t[[0, 1]]` would otherwise compile, as `t[0, 1]`. The compiler shows the line of a deleted
// function.
void index(detail::NestedIntegers) const = delete;  // a list of indices is a tensor: {tensor({0, 1})}
template <class Values>
void index_put_(detail::NestedIntegers, const Values&) const = delete;  // a list of indices is a tensor
/// Writes or adds to the elements that `index` would pick. Of several writes to one element, the last wins.
Tensor& index_put_(ArrayRef<indexing::TensorIndex> indices, const Tensor& values) const;
Tensor& index_put_(ArrayRef<indexing::TensorIndex> indices, const Tensor& values, bool accumulate) const;
Tensor& index_put_(ArrayRef<indexing::TensorIndex> indices, const Scalar& value) const;
Tensor index_put(ArrayRef<indexing::TensorIndex> indices, const Tensor& values,
                 bool accumulate = false) const;

private:
Tensor view_bytes_as(Dtype dtype) const;

public:
