// Tensor's matrix products; tenon/products.h has the matching functions. Defined in the ops layer.

/// `matmul` takes vectors and broadcasts batches. The others take just matrices, batches of them, or vectors.
Tensor matmul(const Tensor& other) const;
Tensor mm(const Tensor& mat2) const;
Tensor bmm(const Tensor& mat2) const;
Tensor dot(const Tensor& other) const;
/// `beta` times this tensor, broadcast, plus `alpha` times the product.
Tensor addmm(const Tensor& mat1, const Tensor& mat2, const Scalar& beta = 1, const Scalar& alpha = 1) const;
Tensor& addmm_(const Tensor& mat1, const Tensor& mat2, const Scalar& beta = 1, const Scalar& alpha = 1) const;
Tensor baddbmm(const Tensor& batch1, const Tensor& batch2, const Scalar& beta = 1,
               const Scalar& alpha = 1) const;
Tensor& baddbmm_(const Tensor& batch1, const Tensor& batch2, const Scalar& beta = 1,
                 const Scalar& alpha = 1) const;
/// [n] and [m] give [n,m].
Tensor outer(const Tensor& vec2) const;
/// Along `dim`, by default the first dimension of size 3.
Tensor cross(const Tensor& other, std::optional<int64_t> dim = {}) const;
