// The complementary error function, and the logarithm of the gamma function with its derivatives. The
// polynomials are Chebyshev fits, and the series are cut where float64 no longer sees their terms.

/// first + x * (second + x * (...))
template <class V, class... Rest>
TENON_HD V power_series(V x, double first, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return V(first);
  } else {
    return power_series(x, rest...) * x + V(first);
  }
}

struct Erfc {
  static constexpr FormulaTraits kTraits = {Domain::Reals, Saves::Input};
  // The polynomial is (1 + 2a) exp(a^2) erfc(a), in a variable that brings a = 28, where erfc vanishes,
  // below 1.
  template <class V>
  TENON_HD static V forward(V x) {
    const V a = select(Abs::forward(x) > V(28), V(28), Abs::forward(x));
    const V scaled = power_series(
        (a - V(4)) / (a + V(4)), 1.2329951186255526, -0.1396211168405624, 0.015379652102605897,
        0.06809705425468654, -0.10103906603557333, 0.0937328349984434, -0.06633036582729275,
        0.03716751553626422, -0.016197733897909322, 0.005031969997084627, -0.0007577742806710722,
        -0.00019925688627685364, 0.0001506255203248582, -2.4398132350433868e-05, -1.123159587167171e-05,
        5.706154477071051e-06, 3.090457095629772e-07, -8.183422504003699e-07, 5.970603121626739e-08,
        1.0184844443161196e-07, -9.807206203103889e-09, -9.032260544353873e-09);
    // The square of `round` is exact. That of `a` would pass its rounding error on, multiplied by itself.
    const V round = floor(a * V(16)) * V(0.0625);
    const V tail = scaled / (V(1) + a + a) * exp((round - a) * (round + a)) * exp(-(round * round));
    return select(x < V(0), V(2) - tail, select(x == V(0), V(1), tail));
  }
  template <class V>
  TENON_HD static V backward(V dy, V x) {
    return Erf::backward(-dy, x);
  }
};

// The asymptotic series of digamma and of its derivative hold from this far above 0.
inline constexpr int kGammaShift = 8;

// For the reflection of a negative x: pi times its distance from a whole number. Any other x gets a harmless
// angle.
template <class V>
TENON_HD V reflection_angle(V x) {
  return select(x < V(0), x - nearest_even(x), V(0.25)) * V(std::numbers::pi);
}

struct Digamma {
  static constexpr FormulaTraits kTraits = {Domain::Reals, Saves::Input};
  template <class V>
  TENON_HD static V forward(V x) {
    const V a = select(x < V(0), V(1) - x, x);
    const V inverse = V(1) / (a + V(kGammaShift));
    const V square = inverse * inverse;
    V sum = log(a + V(kGammaShift)) - V(0.5) * inverse -
            square * power_series(square, 1.0 / 12, -1.0 / 120, 1.0 / 252, -1.0 / 240, 1.0 / 132,
                                  -691.0 / 32760, 1.0 / 12);
    // The reciprocals of a + 1 to a + 7 are added in pairs from both ends, which saves divisions. Past the
    // bound, where the products could overflow, they no longer count.
    const V middle = select(a > V(1e18), V(1e18), a) + V(4);
    const V base = middle * middle;
    sum = sum - middle * (V(2) / (base - V(9)) + V(2) / (base - V(4)) + V(2) / (base - V(1)) + V(1) / base);
    sum = sum - V(1) / a;
    const V angle = reflection_angle(x);
    const V nan = V(0) * V(HUGE_VAL);
    const V reflected = select(angle == V(0), nan, sum - V(std::numbers::pi) * cos(angle) / sin(angle));
    return select(x < V(0), reflected, sum);
  }
  template <class V>
  TENON_HD static V backward(V dy, V x) {
    const V a = select(x < V(0), V(1) - x, x);
    const V inverse = V(1) / (a + V(kGammaShift));
    const V square = inverse * inverse;
    V sum = V(0.5) * square + inverse * power_series(square, 1, 1.0 / 6, -1.0 / 30, 1.0 / 42, -1.0 / 30,
                                                     5.0 / 66, -691.0 / 2730, 7.0 / 6);
    for (int step = kGammaShift - 1; step >= 0; --step) sum = sum + V(1) / ((a + V(step)) * (a + V(step)));
    const V ratio = V(std::numbers::pi) / sin(reflection_angle(x));
    return dy * select(x < V(0), ratio * ratio - sum, sum);
  }
};

struct Lgamma {
  static constexpr FormulaTraits kTraits = {Domain::Reals, Saves::Input};
  // A small argument is moved to within 1/2 of 2, so that the zeros at 1 and 2 are exact. A large one takes
  // Stirling's series.
  template <class V>
  TENON_HD static V forward(V x) {
    constexpr int kLargest = 10;
    constexpr double kLogRootTwoPi = 0.91893853320467274178;
    const V a = select(x < V(-0.5), -x, x);
    const V whole = nearest_even(a);
    const V z = a - whole;
    V factors = select(whole == V(0), Abs::forward(z) * (z + V(1)), select(whole == V(1), a, V(1)));
    for (int step = 2; step < kLargest; ++step)
      factors = select(whole > V(step), factors * (z + V(step)), factors);
    const V logarithm = log(select(whole > V(kLargest), a, factors));
    const V near = z * power_series(z, 0.42278433509846713, 0.32246703342411215, -0.06735230105319759,
                                    0.02058080842799012, -0.0073855510287714685, 0.0028905103192621994,
                                    -0.0011927539062598581, 0.0005096698119432116, -0.00022315489463809116,
                                    9.945371368841632e-05, -4.492443535898787e-05, 2.0535581020500523e-05,
                                    -9.452938473714576e-06, 4.2553702843110484e-06, -1.982565620739196e-06,
                                    1.2159620602745015e-06, -5.72865310850801e-07) +
                   select(whole < V(2), -logarithm, logarithm);
    const V inverse = V(1) / a;
    const V far = (a - V(0.5)) * (logarithm - V(1)) + V(kLogRootTwoPi - 0.5) +
                  inverse * power_series(inverse * inverse, 1.0 / 12, -1.0 / 360, 1.0 / 1260, -1.0 / 1680,
                                         1.0 / 1188, -691.0 / 360360);
    const V of_a = select(whole > V(kLargest), far, near);
    const V reflected = -log(Abs::forward(a * sin(z * V(std::numbers::pi)) * V(1 / std::numbers::pi))) - of_a;
    return select(a == V(HUGE_VAL), a, select(x < V(-0.5), select(z == V(0), V(HUGE_VAL), reflected), of_a));
  }
  template <class V>
  TENON_HD static V backward(V dy, V x) {
    return dy * Digamma::forward(x);
  }
};
