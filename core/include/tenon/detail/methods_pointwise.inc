// Tensor's pointwise methods; tenon/pointwise.h has the matching functions. Defined in the ops layer.

#define TENON_UNARY_METHODS(name, Formula) \
  Tensor name() const;                     \
  Tensor& name##_() const;
TENON_FOR_EACH_UNARY_OP(TENON_UNARY_METHODS)
TENON_UNARY_METHODS(square, )
#undef TENON_UNARY_METHODS

#define TENON_BINARY_METHODS(name, Formula)   \
  Tensor name(const Tensor& other) const;     \
  Tensor name(const Scalar& other) const;     \
  Tensor& name##_(const Tensor& other) const; \
  Tensor& name##_(const Scalar& other) const;
TENON_FOR_EACH_COMPARISON(TENON_BINARY_METHODS)
TENON_BINARY_METHODS(mul, )
TENON_BINARY_METHODS(div, )
TENON_BINARY_METHODS(pow, )
#undef TENON_BINARY_METHODS

Tensor add(const Tensor& other, const Scalar& alpha = 1) const;
Tensor add(const Scalar& other, const Scalar& alpha = 1) const;
Tensor& add_(const Tensor& other, const Scalar& alpha = 1) const;
Tensor& add_(const Scalar& other, const Scalar& alpha = 1) const;
Tensor sub(const Tensor& other, const Scalar& alpha = 1) const;
Tensor sub(const Scalar& other, const Scalar& alpha = 1) const;
Tensor& sub_(const Tensor& other, const Scalar& alpha = 1) const;
Tensor& sub_(const Scalar& other, const Scalar& alpha = 1) const;

Tensor& operator+=(const Tensor& other) const { return add_(other); }
Tensor& operator+=(const Scalar& other) const { return add_(other); }
Tensor& operator-=(const Tensor& other) const { return sub_(other); }
Tensor& operator-=(const Scalar& other) const { return sub_(other); }
Tensor& operator*=(const Tensor& other) const { return mul_(other); }
Tensor& operator*=(const Scalar& other) const { return mul_(other); }
Tensor& operator/=(const Tensor& other) const { return div_(other); }
Tensor& operator/=(const Scalar& other) const { return div_(other); }
Tensor operator-() const { return neg(); }

Tensor maximum(const Tensor& other) const;
Tensor minimum(const Tensor& other) const;
Tensor clamp(const std::optional<Scalar>& min, const std::optional<Scalar>& max = std::nullopt) const;
Tensor& clamp_(const std::optional<Scalar>& min, const std::optional<Scalar>& max = std::nullopt) const;
Tensor clamp_min(const Scalar& min) const;
Tensor& clamp_min_(const Scalar& min) const;
Tensor clamp_max(const Scalar& max) const;
Tensor& clamp_max_(const Scalar& max) const;

/// This tensor where `condition` holds, and `other` elsewhere.
Tensor where(const Tensor& condition, const Tensor& other) const;
Tensor where(const Tensor& condition, const Scalar& other) const;
Tensor masked_fill(const Tensor& mask, const Scalar& value) const;
Tensor& masked_fill_(const Tensor& mask, const Scalar& value) const;

Tensor logical_not() const;
Tensor logical_and(const Tensor& other) const;
Tensor logical_or(const Tensor& other) const;
Tensor isnan() const;
Tensor isinf() const;
Tensor isfinite() const;
Tensor isclose(const Tensor& other, double rtol = 1e-5, double atol = 1e-8, bool equal_nan = false) const;
bool allclose(const Tensor& other, double rtol = 1e-5, double atol = 1e-8, bool equal_nan = false) const;
bool equal(const Tensor& other) const;
