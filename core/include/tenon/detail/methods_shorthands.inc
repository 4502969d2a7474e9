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
Tensor moveaxis(int64_t source, int64_t destination) const;
Tensor moveaxis(IntArrayRef source, IntArrayRef destination) const;
Tensor argwhere() const;
Tensor true_divide(const Tensor& other) const;
Tensor true_divide(const Scalar& other) const;
Tensor ravel() const;
std::vector<Tensor> tensor_split(int64_t sections, int64_t dim = 0) const;
std::vector<Tensor> tensor_split(IntArrayRef indices, int64_t dim = 0) const;
Tensor fliplr() const;
Tensor flipud() const;
Tensor rot90(int64_t k = 1, IntArrayRef dims = {0, 1}) const;
Tensor diag_embed(int64_t offset = 0, int64_t dim1 = -2, int64_t dim2 = -1) const;
Tensor kron(const Tensor& other) const;
Tensor masked_scatter(const Tensor& mask, const Tensor& source) const;
Tensor deg2rad() const;
Tensor rad2deg() const;
Tensor logit(std::optional<double> eps = {}) const;
Tensor logaddexp(const Tensor& other) const;
Tensor hypot(const Tensor& other) const;
std::tuple<Tensor, Tensor> cummax(int64_t dim) const;
std::tuple<Tensor, Tensor> cummin(int64_t dim) const;
std::tuple<Tensor, Tensor> aminmax(std::optional<int64_t> dim = {}, bool keepdim = false) const;
std::tuple<Tensor, Tensor> kthvalue(int64_t k, int64_t dim = -1, bool keepdim = false) const;
Tensor nansum(OptionalIntArrayRef dim = std::nullopt, bool keepdim = false,
              std::optional<Dtype> dtype = {}) const;
Tensor nanmean(OptionalIntArrayRef dim = std::nullopt, bool keepdim = false,
               std::optional<Dtype> dtype = {}) const;
Tensor dist(const Tensor& other, const Scalar& p = 2) const;
Tensor histc(int64_t bins = 100, const Scalar& min = 0, const Scalar& max = 0) const;
Tensor& masked_scatter_(const Tensor& mask, const Tensor& source) const;
/// Fills the main diagonal, that is, the elements whose indices are all equal. With `wrap`, the diagonal of a
/// tall matrix starts again below each square block, after one skipped row.
Tensor& fill_diagonal_(const Scalar& fill_value, bool wrap = false) const;
