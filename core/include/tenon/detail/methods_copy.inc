// Tensor's methods that copy, convert, fill or pick elements; tenon/copies.h and tenon/random.h have the
// matching functions. Defined in the ops layer.

/// This tensor itself if it already is what `options` asks for and `copy` is false, else a converted copy.
/// `non_blocking` is ignored.
Tensor to(TensorOptions options = {}, bool non_blocking = false, bool copy = false,
          std::optional<MemoryFormat> memory_format = std::nullopt) const;
Tensor to(Device device, Dtype dtype, bool non_blocking = false, bool copy = false,
          std::optional<MemoryFormat> memory_format = std::nullopt) const;
Tensor to(const Tensor& other, bool non_blocking = false, bool copy = false,
          std::optional<MemoryFormat> memory_format = std::nullopt) const;
/// Short forms of `to`. `type_as` takes the device too, and `cuda` picks GPU 0 unless the tensor is on a GPU.
Tensor toType(Dtype dtype) const;
Tensor type_as(const Tensor& other) const;
Tensor cpu() const;
Tensor cuda() const;
/// A copy through which gradients flow. By default its dimensions keep their order in memory.
Tensor clone(std::optional<MemoryFormat> memory_format = std::nullopt) const;
/// This tensor itself if it already lies that way, else a copy.
Tensor contiguous(MemoryFormat memory_format = MemoryFormat::Contiguous) const;

/// Writes `src`, broadcast and converted, from any device.
Tensor& copy_(const Tensor& src, bool non_blocking = false) const;
/// Write one value everywhere. A tensor `value` must have no dimensions.
Tensor& fill_(const Scalar& value) const;
Tensor& fill_(const Tensor& value) const;
Tensor& zero_() const;
/// Overwrite this tensor with random values, from the default generator unless one is given.
Tensor& uniform_(double from = 0, double to = 1, const std::optional<Generator>& generator = {}) const;
Tensor& normal_(double mean = 0, double std = 1, const std::optional<Generator>& generator = {}) const;
Tensor& exponential_(double lambd = 1, const std::optional<Generator>& generator = {}) const;
/// Integers in [from, to). By default they run from 0 through all that the dtype holds exactly.
Tensor& random_(int64_t from, std::optional<int64_t> to,
                const std::optional<Generator>& generator = {}) const;
Tensor& random_(int64_t to, const std::optional<Generator>& generator = {}) const;
Tensor& random_(const std::optional<Generator>& generator = {}) const;
/// 1 with probability `p`, or else with the one that each element gives; otherwise 0.
Tensor bernoulli(const std::optional<Generator>& generator = {}) const;
Tensor bernoulli(double p, const std::optional<Generator>& generator = {}) const;
Tensor& bernoulli_(double p = 0.5, const std::optional<Generator>& generator = {}) const;
Tensor& bernoulli_(const Tensor& p, const std::optional<Generator>& generator = {}) const;
/// Indices drawn from each row of weights.
Tensor multinomial(int64_t num_samples, bool replacement = false,
                   const std::optional<Generator>& generator = {}) const;

/// New tensors with this one's dtype and device, unless `options` says otherwise.
Tensor new_empty(IntArrayRef size, TensorOptions options = {}) const;
Tensor new_zeros(IntArrayRef size, TensorOptions options = {}) const;
Tensor new_ones(IntArrayRef size, TensorOptions options = {}) const;
Tensor new_full(IntArrayRef size, const Scalar& value, TensorOptions options = {}) const;

/// Tiles the whole tensor. Counts beyond its rank come first, and add dimensions.
Tensor repeat(IntArrayRef repeats) const;
/// Repeats each slice along `dim` where it stands; without `dim`, each of the flat elements.
Tensor repeat_interleave(int64_t repeats, std::optional<int64_t> dim = {},
                         std::optional<int64_t> output_size = {}) const;
Tensor repeat_interleave(const Tensor& repeats, std::optional<int64_t> dim = {},
                         std::optional<int64_t> output_size = {}) const;
/// Reordered copies, never views.
Tensor flip(IntArrayRef dims) const;
Tensor roll(IntArrayRef shifts, IntArrayRef dims = {}) const;
/// Keep the lower or the upper triangle of the last two dimensions, and zero the rest.
Tensor tril(int64_t diagonal = 0) const;
Tensor& tril_(int64_t diagonal = 0) const;
Tensor triu(int64_t diagonal = 0) const;
Tensor& triu_(int64_t diagonal = 0) const;

/// Read, or add to, the slices along `dim` that a vector of indices lists.
Tensor index_select(int64_t dim, const Tensor& index) const;
Tensor index_add(int64_t dim, const Tensor& index, const Tensor& source, const Scalar& alpha = 1) const;
Tensor& index_add_(int64_t dim, const Tensor& index, const Tensor& source, const Scalar& alpha = 1) const;
/// One element for each index, along `dim`. `sparse_grad` must be false.
Tensor gather(int64_t dim, const Tensor& index, bool sparse_grad = false) const;
Tensor take_along_dim(const Tensor& indices, std::optional<int64_t> dim = {}) const;
/// The elements where the bool `mask` holds, as a vector.
Tensor masked_select(const Tensor& mask) const;
/// The reverse of gather: each value is written to, or combined with, the element that its index names.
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
