// The gates of an LSTM and a GRU, for SIMD packs and for a GPU's threads. `at` loads and stores a P in the
// rows of cell_rows.h.

template <class P>
TENON_HD P gate_of(P sum) {
  return P(1) / (P(1) + exp(-sum));
}

template <class P>
TENON_HD P slope_of(P gate) {
  return (P(1) - gate) * gate;
}

template <class P, class At, class Rows>
TENON_HD void advance_cell(At at, const Rows& rows) {
  const int64_t size = rows.size;
  const P first = gate_of(at.load(rows.of_state) + at.load(rows.given));
  const P second = gate_of(at.load(rows.of_state + size) + at.load(rows.given + size));
  const P own = at.load(rows.of_state + 2 * size);
  const P candidate = tanh(at.load(rows.given + 2 * size) + (rows.is_lstm ? own : first * own));
  const P fourth =
      rows.is_lstm ? gate_of(at.load(rows.of_state + 3 * size) + at.load(rows.given + 3 * size)) : own;
  const P old = at.load(rows.before);
  at.store(rows.kept, first);
  at.store(rows.kept + size, second);
  at.store(rows.kept + 2 * size, candidate);
  at.store(rows.kept + 3 * size, fourth);
  if (!rows.is_lstm) return at.store(rows.h, (old - candidate) * second + candidate);
  const P c = second * old + first * candidate;
  at.store(rows.kept + 4 * size, c);
  at.store(rows.h, fourth * tanh(c));
}

template <class P, class At, class Rows>
TENON_HD void differentiate_cell(At at, const Rows& rows) {
  const int64_t size = rows.size;
  const P first = at.load(rows.kept);
  const P second = at.load(rows.kept + size);
  const P candidate = at.load(rows.kept + 2 * size);
  const P fourth = at.load(rows.kept + 3 * size);
  const P through_candidate = P(1) - candidate * candidate;
  const P dh = at.load(rows.grad) + at.load(rows.carried);
  if (rows.is_lstm) {
    const P squashed = tanh(at.load(rows.kept + 4 * size));
    const P dc = fma(dh * fourth, P(1) - squashed * squashed, at.load(rows.d_before));
    at.store(rows.d_given, dc * candidate * slope_of(first));
    at.store(rows.d_given + size, dc * at.load(rows.before) * slope_of(second));
    at.store(rows.d_given + 2 * size, dc * first * through_candidate);
    at.store(rows.d_given + 3 * size, dh * squashed * slope_of(fourth));
    return at.store(rows.d_before, dc * second);
  }
  const P total = dh + at.load(rows.d_before);
  const P d_candidate = total * (P(1) - second) * through_candidate;
  const P gates[] = {d_candidate * fourth * slope_of(first),
                     total * (at.load(rows.before) - candidate) * slope_of(second)};
  for (int gate = 0; gate < 2; ++gate) {
    at.store(rows.d_given + gate * size, gates[gate]);
    at.store(rows.d_own + gate * size, gates[gate]);
  }
  at.store(rows.d_given + 2 * size, d_candidate);
  at.store(rows.d_own + 2 * size, d_candidate * first);
  at.store(rows.d_before, total * second);
}
