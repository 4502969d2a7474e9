// Tensor's shorthands; tenon/shorthands.h describes the matching functions. Defined in the ops layer.

Tensor broadcast_to(IntArrayRef size) const;
Tensor swapaxes(int64_t axis0, int64_t axis1) const;
Tensor tile(IntArrayRef dims) const;
Tensor diag(int64_t diagonal = 0) const;
Tensor trace() const;
Tensor mv(const Tensor& vec) const;
Tensor take(const Tensor& index) const;
Tensor count_nonzero(IntArrayRef dim) const;
Tensor count_nonzero(int64_t dim) const { return count_nonzero(IntArrayRef(dim)); }
Tensor count_nonzero(std::optional<int64_t> dim = {}) const;
Tensor diff(int64_t n = 1, int64_t dim = -1) const;
Tensor diff(int64_t n, int64_t dim, const OptionalTensor& prepend) const;
Tensor diff(int64_t n, int64_t dim, const OptionalTensor& prepend, const OptionalTensor& append) const;
Tensor index_fill(int64_t dim, const Tensor& index, const Scalar& value) const;
Tensor index_fill(int64_t dim, const Tensor& index, const Tensor& value) const;
Tensor& index_fill_(int64_t dim, const Tensor& index, const Scalar& value) const;
Tensor& index_fill_(int64_t dim, const Tensor& index, const Tensor& value) const;
Tensor index_copy(int64_t dim, const Tensor& index, const Tensor& source) const;
Tensor& index_copy_(int64_t dim, const Tensor& index, const Tensor& source) const;
