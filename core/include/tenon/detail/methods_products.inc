// Tensor's matrix products; tenon/products.h has the matching functions. Defined in the ops layer.

/// `matmul` accepts vectors and matrices, and broadcasts batch dimensions. The others do not broadcast: `mm`
/// multiplies [n,k] by [k,m], `bmm` [b,n,k] by [b,k,m], and `dot` [k] by [k].
Tensor matmul(const Tensor& other) const;
Tensor mm(const Tensor& mat2) const;
Tensor bmm(const Tensor& mat2) const;
Tensor dot(const Tensor& other) const;
/// Compute `beta * self + alpha * product`, where the product is that of `mm` or `bmm`, and this tensor is
/// broadcast to its shape.
Tensor addmm(const Tensor& mat1, const Tensor& mat2, const Scalar& beta = 1, const Scalar& alpha = 1) const;
Tensor& addmm_(const Tensor& mat1, const Tensor& mat2, const Scalar& beta = 1, const Scalar& alpha = 1) const;
Tensor baddbmm(const Tensor& batch1, const Tensor& batch2, const Scalar& beta = 1,
               const Scalar& alpha = 1) const;
Tensor& baddbmm_(const Tensor& batch1, const Tensor& batch2, const Scalar& beta = 1,
                 const Scalar& alpha = 1) const;
/// Returns the outer product [n,m] of this vector [n] and `vec2` [m].
Tensor outer(const Tensor& vec2) const;
/// Returns the cross products of the vectors along `dim`, which defaults to the first dimension of size 3.
Tensor cross(const Tensor& other, std::optional<int64_t> dim = {}) const;
/// These are the functions of the same names in tenon/linalg.h.
Tensor inverse() const;
Tensor det() const;
Tensor logdet() const;
std::tuple<Tensor, Tensor> slogdet() const;
Tensor cholesky_solve(const Tensor& factor, bool upper = false) const;
Tensor matrix_exp() const;
Tensor matrix_power(int64_t n) const;
