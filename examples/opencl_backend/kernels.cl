// A few kernels that read the operation and the dtypes at run time, so that the program compiles once and in
// seconds. Values are computed as double or as long, and rounded as their dtype would round them.

#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#pragma OPENCL FP_CONTRACT OFF

#define OPERAND(name) global char *name##_bytes, struct View name
#define AT(name) name##_bytes, &name
#define ELEMENT(T) ((global T*)bytes)[at]

long place(const struct Shape* shape, const struct View* view, long item) {
  long at = view->offset;
  for (int d = 0; d < shape->rank - 1; item /= shape->sizes[d++]) at += item % shape->sizes[d] * view->strides[d];
  return at + item * view->strides[shape->rank - 1];
}

long load_whole(global char* bytes, const struct View* view, long at) {
  if (!view->has_memory) return view->whole;
  switch (view->dtype) {
    case kInt64: return ELEMENT(long);
    case kInt32: return ELEMENT(int);
    case kInt16: return ELEMENT(short);
    case kInt8: return ELEMENT(char);
    default: return ELEMENT(uchar);
  }
}

double load_real(global char* bytes, const struct View* view, long at) {
  if (!view->has_memory) return view->real;
  if (view->dtype == kFloat32) return ELEMENT(float);
  return view->dtype == kFloat64 ? ELEMENT(double) : load_whole(bytes, view, at);
}

void store_whole(global char* bytes, const struct View* view, long at, long value) {
  switch (view->dtype) {
    case kFloat64: ELEMENT(double) = value; break;
    case kFloat32: ELEMENT(float) = value; break;
    case kInt64: ELEMENT(long) = value; break;
    case kInt32: ELEMENT(int) = value; break;
    case kInt16: ELEMENT(short) = value; break;
    case kBool: ELEMENT(uchar) = value != 0; break;
    default: ELEMENT(uchar) = value;
  }
}

void store_real(global char* bytes, const struct View* view, long at, double value) {
  if (view->dtype == kFloat32) {
    ELEMENT(float) = value;
  } else if (view->dtype == kFloat64) {
    ELEMENT(double) = value;
  } else {
    store_whole(bytes, view, at, view->dtype == kBool ? value != 0 : (long)value);
  }
}

double round_to(long dtype, double x) { return dtype == kFloat32 ? (float)x : x; }

long wrap_to(long dtype, long x) {
  switch (dtype) {
    case kInt32: return (int)x;
    case kInt16: return (short)x;
    case kInt8: return (char)x;
    case kUInt8: return (uchar)x;
    default: return x;
  }
}

double real_formula(int op, long dtype, double a, double b, double c) {
  switch (op) {
    case kExp: return exp(a);
    case kExpm1: return expm1(a);
    case kLog: return log(a);
    case kLog1p: return log1p(a);
    case kSqrt: return sqrt(a);
    case kSin: return sin(a);
    case kCos: return cos(a);
    case kTanh: return tanh(a);
    case kErf: return erf(a);
    case kFloor: return floor(a);
    case kAdd: return a + c * b;
    case kMul: return a * b;
    case kDiv: return a / b;
    case kTruncDivide: return trunc(round_to(dtype, a / b));
    case kFmod: return fmod(a, b);
    case kPow: return pow(a, b);
    case kAtan2: return atan2(a, b);
    case kEq: return a == b;
    case kLt: return a < b;
    case kLe: return a <= b;
    case kWhere: return a != 0 ? b : c;
    default: return a;
  }
}

long whole_power(long base, long exponent) {
  if (exponent < 0) return abs(base) != 1 ? 0 : exponent % 2 == 0 ? 1 : base;
  ulong result = 1;
  for (ulong factor = base; exponent > 0; exponent /= 2, factor *= factor) result *= exponent % 2 == 1 ? factor : 1;
  return result;
}

long whole_formula(int op, long a, long b, long c, global int* fault) {
  if ((op == kTruncDivide || op == kFmod) && b == 0) return *fault = 1;
  switch (op) {
    case kAdd: return (ulong)a + (ulong)c * b;
    case kMul: return (ulong)a * b;
    case kTruncDivide: return b == -1 ? -(ulong)a : a / b;
    case kFmod: return b == -1 ? 0 : a % b;
    case kPow: return whole_power(a, b);
    case kBitwiseAnd: return a & b;
    case kEq: return a == b;
    case kLt: return a < b;
    case kLe: return a <= b;
    case kWhere: return a != 0 ? b : c;
    default: return a;
  }
}

kernel void pointwise(struct Shape shape, global int* fault, OPERAND(out), OPERAND(a), OPERAND(b), OPERAND(c),
                      int op, int dtype) {
  const long item = get_global_id(0);
  if (item >= shape.count) return;
#define REAL(x) round_to(dtype, load_real(AT(x), place(&shape, &x, item)))
#define WHOLE(x) wrap_to(dtype, load_whole(AT(x), place(&shape, &x, item)))
  if (dtype >= kFloat32) {
    store_real(AT(out), place(&shape, &out, item), real_formula(op, dtype, REAL(a), REAL(b), REAL(c)));
  } else {
    store_whole(AT(out), place(&shape, &out, item), whole_formula(op, WHOLE(a), WHOLE(b), WHOLE(c), fault));
  }
}

uint philox_word(ulong key, ulong offset, ulong word) {
  const ulong counter = offset + word / 4;
  uint4 x = (uint4)(counter, counter >> 32, 0, 0);
  uint2 k = (uint2)(key, key >> 32);
  for (int round = 0; round < 10; ++round, k += (uint2)(0x9E3779B9, 0xBB67AE85)) {
    x = (uint4)(mul_hi(0xCD9E8D57, x.z) ^ x.y ^ k.x, 0xCD9E8D57 * x.z, mul_hi(0xD2511F53, x.x) ^ x.w ^ k.y,
                0xD2511F53 * x.x);
  }
  return word % 4 == 0 ? x.x : word % 4 == 1 ? x.y : word % 4 == 2 ? x.z : x.w;
}

ulong random_bits(ulong key, ulong offset, long item) {
  return upsample(philox_word(key, offset, 2 * item), philox_word(key, offset, 2 * item + 1));
}

double random_unit(long dtype, ulong key, ulong offset, long item) {
  if (dtype == kFloat64) return (random_bits(key, offset, item) >> 11) * 0x1p-53;
  return (philox_word(key, offset, item) >> 8) * 0x1p-24;
}

kernel void generate(struct Shape shape, global int* fault, OPERAND(out), OPERAND(a), OPERAND(b), int op,
                     ulong key, ulong offset) {
  const long item = get_global_id(0);
  if (item >= shape.count) return;
  const long at = place(&shape, &out, item);
  if (op == kRandomIntegers) {
    store_whole(AT(out), at, a.whole + random_bits(key, offset, item) % ((ulong)b.whole - a.whole));
  } else if (op == kArange && out.dtype < kFloat32) {
    store_whole(AT(out), at, a.whole + item * b.whole);
  } else if (op == kArange) {
    store_real(AT(out), at, a.real + item * b.real);
  } else if (op == kUniform) {
    const double value = round_to(out.dtype, a.real + random_unit(out.dtype, key, offset, item) * (b.real - a.real));
    store_real(AT(out), at, value < round_to(out.dtype, b.real) ? value : a.real);
  } else {
    const double radius = sqrt(-2 * log(1 - random_unit(out.dtype, key, offset, item & ~1L)));
    const double half_turns = 2 * random_unit(out.dtype, key, offset, item | 1);
    store_real(AT(out), at, a.real + b.real * radius * (item % 2 == 0 ? cospi(half_turns) : sinpi(half_turns)));
  }
}

// Whether the element at `i` is greater than the one at `j`. NaN is the greatest, unless `nan_is_least`.
bool greater(global char* bytes, const struct View* view, long i, long j, bool nan_is_least) {
  if (view->dtype < kFloat32) return load_whole(bytes, view, i) > load_whole(bytes, view, j);
  const double x = load_real(bytes, view, i);
  const double y = load_real(bytes, view, j);
  return x > y || (nan_is_least ? isnan(y) && !isnan(x) : isnan(x) && !isnan(y));
}

void move(global char* bytes, const struct View* view, long at, global char* source_bytes,
          const struct View* source, long from, bool adds) {
  if (view->dtype >= kFloat32) {
    const double value = load_real(source_bytes, source, from);
    store_real(bytes, view, at, adds ? load_real(bytes, view, at) + value : value);
  } else {
    store_whole(bytes, view, at, (adds ? load_whole(bytes, view, at) : 0) + load_whole(source_bytes, source, from));
  }
}

// One work item for each result. `terms` and `within` describe what it reduces.
kernel void reduce(struct Shape shape, global int* fault, OPERAND(out), OPERAND(x), struct Shape terms,
                   struct View within, int op) {
  const long item = get_global_id(0);
  if (item >= shape.count) return;
  const long at = place(&shape, &out, item);
  within.offset = place(&shape, &x, item);
  double real = 0;
  ulong whole = 0;
  long best = 0;
  for (long i = 0; i < terms.count; ++i) {
    const long here = place(&terms, &within, i);
    const long leader = place(&terms, &within, best);
    if (op == kSum && x.dtype >= kFloat32) real += load_real(AT(x), here);
    if (op == kSum && x.dtype < kFloat32) whole += load_whole(AT(x), here);
    if ((op == kMax || op == kArgmax) && greater(AT(x), here, leader, false)) best = i;
    if ((op == kMin || op == kArgmin) && greater(AT(x), leader, here, true)) best = i;
  }
  if (op == kMax || op == kMin) {
    move(AT(out), at, AT(x), place(&terms, &within, best), false);
  } else if (op == kSum && x.dtype >= kFloat32) {
    store_real(AT(out), at, real);
  } else {
    store_whole(AT(out), at, op == kSum ? whole : best);
  }
}

// One work item for each line of `index`, which keeps the order of a scatter's writes.
kernel void index_lines(struct Shape shape, global int* fault, OPERAND(out), OPERAND(source), OPERAND(index), int op) {
  const long item = get_global_id(0);
  if (item >= shape.count) return;
  for (long i = 0; i < index.length; ++i) {
    const long picked = load_whole(AT(index), place(&shape, &index, item) + i * index.step);
    if (picked < 0 || picked >= (op == kGather ? source.length : out.length)) {
      *fault = 1;
      return;
    }
    move(AT(out), place(&shape, &out, item) + (op == kGather ? i : picked) * out.step, AT(source),
         place(&shape, &source, item) + (op == kGather ? picked : i) * source.step, op == kScatterAdd);
  }
}

// An element's place is the number of those that come before it. That is quadratic, and short.
kernel void sort_lines(struct Shape shape, global int* fault, OPERAND(out), OPERAND(x), int op) {
  const long item = get_global_id(0);
  if (item >= shape.count) return;
  const long first = place(&shape, &x, item);
  for (long i = 0; i < x.length; ++i) {
    long before = 0;
    for (long j = 0; j < x.length; ++j) {
      const bool above = greater(AT(x), first + j * x.step, first + i * x.step, false);
      const bool below = greater(AT(x), first + i * x.step, first + j * x.step, false);
      before += (op == kDescending ? above : below) || (!above && !below && j < i);
    }
    if (before < out.length) store_whole(AT(out), place(&shape, &out, item) + before * out.step, i);
  }
}

// One work item for each result, which runs along a row of `a` and a column of `b`.
kernel void multiply(struct Shape shape, global int* fault, OPERAND(out), OPERAND(a), OPERAND(b)) {
  const long item = get_global_id(0);
  if (item >= shape.count) return;
  const long row = place(&shape, &a, item);
  const long column = place(&shape, &b, item);
#define DOT(Sum, load_a, load_b, store)                                                              \
  Sum sum = 0;                                                                                       \
  for (long k = 0, i = row, j = column; k < a.length; ++k, i += a.step, j += b.step) sum += load_a * load_b; \
  store(AT(out), place(&shape, &out, item), sum);
  if (out.dtype == kFloat32) {
    DOT(float, ((global float*)a_bytes)[i], ((global float*)b_bytes)[j], store_real)
  } else if (out.dtype == kFloat64) {
    DOT(double, load_real(AT(a), i), load_real(AT(b), j), store_real)
  } else {
    DOT(ulong, (ulong)load_whole(AT(a), i), load_whole(AT(b), j), store_whole)
  }
}
