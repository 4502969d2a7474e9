// Tensor's methods that copy, convert, fill or pick elements; tenon/copies.h and tenon/random.h have the
// matching functions. Defined in the ops layer.

/// Converts this tensor to another dtype, device or memory format. Returns the tensor itself if no conversion
/// is needed and `copy` is false. `non_blocking` is ignored.
Tensor to(TensorOptions options = {}, bool non_blocking = false, bool copy = false,
          std::optional<MemoryFormat> memory_format = std::nullopt) const;
Tensor to(Device device, Dtype dtype, bool non_blocking = false, bool copy = false,
          std::optional<MemoryFormat> memory_format = std::nullopt) const;
Tensor to(const Tensor& other, bool non_blocking = false, bool copy = false,
          std::optional<MemoryFormat> memory_format = std::nullopt) const;
/// Short forms of `to`. `type_as` converts to both the dtype and the device of `other`. `cuda` moves the
/// tensor to GPU 0, unless it is already on a GPU.
Tensor toType(Dtype dtype) const;
Tensor type_as(const Tensor& other) const;
Tensor cpu() const;
Tensor cuda() const;
/// Returns a differentiable copy. By default the copy's dimensions keep their order in memory.
Tensor clone(std::optional<MemoryFormat> memory_format = std::nullopt) const;
/// Returns this tensor itself if it is already contiguous in `memory_format`, and
/// otherwise a contiguous copy.
Tensor contiguous(MemoryFormat memory_format = MemoryFormat::Contiguous) const;

/// Overwrites this tensor with `src`, which is broadcast to this shape and converted to this dtype.
/// `src` may be on any device.
Tensor& copy_(const Tensor& src, bool non_blocking = false) const;
/// Set every element to one value. A tensor `value` must be 0-dimensional.
Tensor& fill_(const Scalar& value) const;
Tensor& fill_(const Tensor& value) const;
Tensor& zero_() const;
/// Overwrite this tensor with random values, from the default generator unless one is given.
Tensor& uniform_(double from = 0, double to = 1, const std::optional<Generator>& generator = {}) const;
Tensor& normal_(double mean = 0, double std = 1, const std::optional<Generator>& generator = {}) const;
Tensor& exponential_(double lambd = 1, const std::optional<Generator>& generator = {}) const;
/// Fills this tensor with uniform random integers in [from, to). By default the range runs from 0 to the end
/// of the range in which the dtype represents every integer exactly.
Tensor& random_(int64_t from, std::optional<int64_t> to,
                const std::optional<Generator>& generator = {}) const;
Tensor& random_(int64_t to, const std::optional<Generator>& generator = {}) const;
Tensor& random_(const std::optional<Generator>& generator = {}) const;
/// Draw 1 with probability `p` and 0 otherwise, for each element. The overload without `p` uses this tensor's
/// elements as the probabilities.
Tensor bernoulli(const std::optional<Generator>& generator = {}) const;
Tensor bernoulli(double p, const std::optional<Generator>& generator = {}) const;
Tensor& bernoulli_(double p = 0.5, const std::optional<Generator>& generator = {}) const;
Tensor& bernoulli_(const Tensor& p, const std::optional<Generator>& generator = {}) const;
/// Draws `num_samples` category indices from each row of weights. Weights [C] give [num_samples], and weights
/// [N,C] give [N, num_samples].
Tensor multinomial(int64_t num_samples, bool replacement = false,
                   const std::optional<Generator>& generator = {}) const;

/// Create a tensor of shape `size` with this tensor's dtype and device, unless `options` overrides them.
Tensor new_empty(IntArrayRef size, TensorOptions options = {}) const;
Tensor new_zeros(IntArrayRef size, TensorOptions options = {}) const;
Tensor new_ones(IntArrayRef size, TensorOptions options = {}) const;
Tensor new_full(IntArrayRef size, const Scalar& value, TensorOptions options = {}) const;

/// Tiles the whole tensor `repeats[i]` times along dimension i. If `repeats` has more entries than the tensor
/// has dimensions, the extra entries come first and add leading dimensions.
Tensor repeat(IntArrayRef repeats) const;
/// Repeats each slice along `dim` consecutively, so that [a, b] becomes [a, a, b, b]. Without `dim`, the
/// tensor is flattened first.
Tensor repeat_interleave(int64_t repeats, std::optional<int64_t> dim = {},
                         std::optional<int64_t> output_size = {}) const;
Tensor repeat_interleave(const Tensor& repeats, std::optional<int64_t> dim = {},
                         std::optional<int64_t> output_size = {}) const;
/// `flip` reverses the listed dimensions, and `roll` shifts them cyclically. Both return copies, never views.
Tensor flip(IntArrayRef dims) const;
Tensor roll(IntArrayRef shifts, IntArrayRef dims = {}) const;
/// Keep the lower or the upper triangle of the last two dimensions, and zero the rest.
Tensor tril(int64_t diagonal = 0) const;
Tensor& tril_(int64_t diagonal = 0) const;
Tensor triu(int64_t diagonal = 0) const;
Tensor& triu_(int64_t diagonal = 0) const;

/// `index_select` reads the slices along `dim` that the vector `index` lists. `index_add` adds `alpha` times
/// the slices of `source` to the listed slices.
Tensor index_select(int64_t dim, const Tensor& index) const;
Tensor index_add(int64_t dim, const Tensor& index, const Tensor& source, const Scalar& alpha = 1) const;
Tensor& index_add_(int64_t dim, const Tensor& index, const Tensor& source, const Scalar& alpha = 1) const;
/// Pick one element along `dim` for each entry of the index tensor. `sparse_grad` must be false.
Tensor gather(int64_t dim, const Tensor& index, bool sparse_grad = false) const;
Tensor take_along_dim(const Tensor& indices, std::optional<int64_t> dim = {}) const;
/// Returns a vector of the elements at which the bool tensor `mask` is true.
Tensor masked_select(const Tensor& mask) const;
/// The reverse of gather: each value is written to, or combined with, the element along `dim` that the
/// matching entry of `index` selects.
Tensor scatter(int64_t dim, const Tensor& index, const Tensor& src) const;
Tensor scatter(int64_t dim, const Tensor& index, const Scalar& value) const;
Tensor& scatter_(int64_t dim, const Tensor& index, const Tensor& src) const;
Tensor& scatter_(int64_t dim, const Tensor& index, const Scalar& value) const;
Tensor scatter(int64_t dim, const Tensor& index, const Tensor& src, std::string_view reduce) const;
Tensor scatter(int64_t dim, const Tensor& index, const Scalar& value, std::string_view reduce) const;
Tensor& scatter_(int64_t dim, const Tensor& index, const Tensor& src, std::string_view reduce) const;
Tensor& scatter_(int64_t dim, const Tensor& index, const Scalar& value, std::string_view reduce) const;
Tensor scatter_add(int64_t dim, const Tensor& index, const Tensor& src) const;
Tensor& scatter_add_(int64_t dim, const Tensor& index, const Tensor& src) const;
Tensor scatter_reduce(int64_t dim, const Tensor& index, const Tensor& src, std::string_view reduce,
                      bool include_self = true) const;
Tensor& scatter_reduce_(int64_t dim, const Tensor& index, const Tensor& src, std::string_view reduce,
                        bool include_self = true) const;
