// Tensor's matrix products; tenon/products.h has the matching functions. Defined in the ops layer.

Tensor matmul(const Tensor& other) const;
Tensor mm(const Tensor& mat2) const;
Tensor bmm(const Tensor& mat2) const;
Tensor dot(const Tensor& other) const;
Tensor addmm(const Tensor& mat1, const Tensor& mat2, const Scalar& beta = 1, const Scalar& alpha = 1) const;
