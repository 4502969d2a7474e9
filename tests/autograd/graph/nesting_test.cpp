// Calls that nest until they would overflow the stack.

#include <pthread.h>

#include "checks.h"

namespace tenon::test {
namespace {

void on_stack_of(size_t kib, std::function<void()> body) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  REQUIRE(pthread_attr_setstacksize(&attributes, kib << 10) == 0);
  pthread_t thread = {};
  const auto call = [](void* function) -> void* {
    (*static_cast<std::function<void()>*>(function))();
    return nullptr;
  };
  REQUIRE(pthread_create(&thread, &attributes, call, &body) == 0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
}

// Each level's hook runs the next level's pass, and doubles the gradient.
Tensor gradient_through(int levels) {
  const AutoGradMode records(true);
  const Tensor x = ones({2, 1}, requires_grad());
  const Tensor y = (x * ones({3})).mean(1);
  if (levels > 0)
    y.register_hook([levels](const Tensor& /*grad*/) { return gradient_through(levels - 1).flatten() * 2; });
  y.sum().backward();
  return x.grad();
}

Tensor recomputed(const Tensor& x, int levels) {
  if (levels == 0) return x.square();
  return autograd::recompute([levels](const Tensor& inner) { return recomputed(inner + 1, levels - 1); }, x);
}

}  // namespace

TEST_SUITE_BEGIN("autograd");

TEST_CASE("nested backward passes are refused before they overflow a stack of any size") {
  for (const size_t kib : {256, 2048}) {
    on_stack_of(kib, [] {
      CHECK_ERROR(gradient_through(1'000'000), "backward passes are nested", "larger stack");
      CHECK_VALUES(gradient_through(3), {{8}, {8}});
    });
  }
}

TEST_CASE("so are nested calls of recompute, forward and in their replay") {
  const Tensor x = ones({}, requires_grad());
  on_stack_of(256, [&] { CHECK_ERROR(recomputed(x, 1'000'000), "calls of recompute are nested"); });
  const Tensor deep = recomputed(x, 500);
  on_stack_of(256, [&] { CHECK_ERROR(deep.backward(), "calls of recompute are nested"); });
  on_stack_of(256, [&] { recomputed(x, 3).backward(); });
  CHECK_VALUES(x.grad(), 8);
}

TEST_CASE("long chains of views, writes and recomputations run and are freed on a small stack") {
  on_stack_of(256, [] {
    const Tensor x = ones({2}, requires_grad());
    Tensor y = x;
    for (int link = 0; link < 5000; ++link) {
      y = autograd::recompute([](const Tensor& t) { return t.relu().clone(); }, y);
      y[0].add_(1);
    }
    for (int link = 0; link < 5000; ++link) y = y.slice(0, 0, 2);
    y[1].backward({}, true);
    CHECK_VALUES(x.grad(), {0, 1});
  });
}

TEST_SUITE_END();

}  // namespace tenon::test
