// Tensor's pointwise methods; tenon/pointwise.h has the matching functions. Defined in the ops layer. A
// method whose name ends in `_` writes in place. It throws if the result has a different shape than the
// tensor, or a higher dtype category (bool < integer < floating point).

// `x.exp()`, `x.exp_()` and so on; pointwise_list.h has the names.
#define TENON_UNARY_METHODS(name, Formula) \
  Tensor name() const;                     \
  Tensor& name##_() const;
TENON_FOR_EACH_UNARY_OP(TENON_UNARY_METHODS)
TENON_UNARY_METHODS(square, )
TENON_UNARY_METHODS(logical_not, )
TENON_UNARY_METHODS(bitwise_not, )
#undef TENON_UNARY_METHODS
/// Rounds to `decimals` decimal places. A negative count rounds to tens, hundreds and so on.
Tensor round(int64_t decimals) const;
Tensor& round_(int64_t decimals) const;
/// Replaces NaN and the infinities. By default NaN becomes 0, and the infinities become the dtype's largest
/// and lowest finite values.
Tensor nan_to_num(std::optional<double> nan = {}, std::optional<double> posinf = {},
                  std::optional<double> neginf = {}) const;
Tensor& nan_to_num_(std::optional<double> nan = {}, std::optional<double> posinf = {},
                    std::optional<double> neginf = {}) const;

// `x.mul(y)`, `x.mul_(y)` and so on, with a tensor or a number.
#define TENON_BINARY_METHODS(name, Formula)   \
  Tensor name(const Tensor& other) const;     \
  Tensor name(const Scalar& other) const;     \
  Tensor& name##_(const Tensor& other) const; \
  Tensor& name##_(const Scalar& other) const;
TENON_FOR_EACH_COMPARISON(TENON_BINARY_METHODS)
TENON_FOR_EACH_EXACT_OP(TENON_BINARY_METHODS)
TENON_BINARY_METHODS(mul, )
TENON_BINARY_METHODS(div, )
TENON_BINARY_METHODS(pow, )
TENON_BINARY_METHODS(xlogy, )
TENON_BINARY_METHODS(clamp_min, )
TENON_BINARY_METHODS(clamp_max, )
#undef TENON_BINARY_METHODS

/// Divides and rounds the quotient. `rounding_mode` is "floor", "trunc", or absent for true division.
Tensor div(const Tensor& other, std::optional<std::string_view> rounding_mode) const;
Tensor div(const Scalar& other, std::optional<std::string_view> rounding_mode) const;
Tensor& div_(const Tensor& other, std::optional<std::string_view> rounding_mode) const;
Tensor& div_(const Scalar& other, std::optional<std::string_view> rounding_mode) const;

/// Add or subtract `alpha * other`. `alpha` may be floating point only if the result is floating point.
Tensor add(const Tensor& other, const Scalar& alpha = 1) const;
Tensor add(const Scalar& other, const Scalar& alpha = 1) const;
Tensor& add_(const Tensor& other, const Scalar& alpha = 1) const;
Tensor& add_(const Scalar& other, const Scalar& alpha = 1) const;
Tensor sub(const Tensor& other, const Scalar& alpha = 1) const;
Tensor sub(const Scalar& other, const Scalar& alpha = 1) const;
Tensor& sub_(const Tensor& other, const Scalar& alpha = 1) const;
Tensor& sub_(const Scalar& other, const Scalar& alpha = 1) const;

/// These write in place, so every handle and every view sees the change.
Tensor& operator+=(const Tensor& other) const { return add_(other); }
Tensor& operator+=(const Scalar& other) const { return add_(other); }
Tensor& operator-=(const Tensor& other) const { return sub_(other); }
Tensor& operator-=(const Scalar& other) const { return sub_(other); }
Tensor& operator*=(const Tensor& other) const { return mul_(other); }
Tensor& operator*=(const Scalar& other) const { return mul_(other); }
Tensor& operator/=(const Tensor& other) const { return div_(other); }
Tensor& operator/=(const Scalar& other) const { return div_(other); }
Tensor& operator&=(const Tensor& other) const { return bitwise_and_(other); }
Tensor& operator|=(const Tensor& other) const { return bitwise_or_(other); }
Tensor& operator^=(const Tensor& other) const { return bitwise_xor_(other); }
/// These two operators return new tensors. For a bool tensor, `-` throws and `~` is the logical not.
Tensor operator-() const { return neg(); }
Tensor operator~() const { return bitwise_not(); }

// A method and its in-place form.
#define TENON_METHODS(name, ...)  \
  Tensor name(__VA_ARGS__) const; \
  Tensor& name##_(__VA_ARGS__) const;
TENON_METHODS(atan2, const Tensor& other)
TENON_METHODS(lerp, const Tensor& end, const Scalar& weight)
TENON_METHODS(lerp, const Tensor& end, const Tensor& weight)
TENON_METHODS(addcmul, const Tensor& tensor1, const Tensor& tensor2, const Scalar& value = 1)
TENON_METHODS(addcdiv, const Tensor& tensor1, const Tensor& tensor2, const Scalar& value = 1)
TENON_METHODS(clamp, const std::optional<Scalar>& min, const std::optional<Scalar>& max = std::nullopt)
TENON_METHODS(clip, const std::optional<Scalar>& min, const std::optional<Scalar>& max = std::nullopt)
TENON_METHODS(clamp, const std::optional<Tensor>& min = std::nullopt,
              const std::optional<Tensor>& max = std::nullopt)
TENON_METHODS(clip, const std::optional<Tensor>& min = std::nullopt,
              const std::optional<Tensor>& max = std::nullopt)
TENON_METHODS(masked_fill, const Tensor& mask, const Scalar& value)
TENON_METHODS(masked_fill, const Tensor& mask, const Tensor& value)
TENON_METHODS(logical_and, const Tensor& other)
TENON_METHODS(logical_or, const Tensor& other)
TENON_METHODS(logical_xor, const Tensor& other)
#undef TENON_METHODS

/// Return the elementwise maximum or minimum. The result is NaN where either operand is NaN.
Tensor maximum(const Tensor& other) const;
Tensor minimum(const Tensor& other) const;
/// Multiplies the negative elements by `weight`, which holds one slope, or one for each
/// channel (dimension 1).
Tensor prelu(const Tensor& weight) const;

/// Takes elements from this tensor where `condition` is true, and from `other` elsewhere.
Tensor where(const Tensor& condition, const Tensor& other) const;
Tensor where(const Tensor& condition, const Scalar& other) const;

/// Test each element, and return a bool tensor. Integers are always finite.
Tensor isnan() const;
Tensor isinf() const;
Tensor isfinite() const;
/// Test `|self - other| <= atol + rtol * |other|`. `isclose` returns the result for each element, and
/// `allclose` returns whether it holds for all elements.
Tensor isclose(const Tensor& other, double rtol = 1e-5, double atol = 1e-8, bool equal_nan = false) const;
bool allclose(const Tensor& other, double rtol = 1e-5, double atol = 1e-8, bool equal_nan = false) const;
/// Whether the shapes and all the values are the same. The dtypes may differ.
bool equal(const Tensor& other) const;
