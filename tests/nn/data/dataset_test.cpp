#include <atomic>
#include <set>

#include "checks.h"

namespace tenon::test {
namespace {

struct Noisy {
  int64_t count = 23;
  int64_t broken = -1;

  int64_t size() const { return count; }
  std::pair<Tensor, int64_t> operator[](int64_t index) const {
    if (index == broken) throw std::out_of_range("a broken item");
    return {rand({2}), index};
  }
};

Tensor epoch_of(data::Loader& loader, size_t field) {
  std::vector<Tensor> parts;
  for (const auto& batch : loader) parts.push_back(batch[field]);
  return cat(parts);
}

}  // namespace

TEST_SUITE_BEGIN("nn");

TEST_CASE("order and augmentation depend on the seed alone") {
  const auto two_epochs = [](int64_t workers, int64_t batch_size, uint64_t seed) {
    data::Loader loader(Noisy(),
                        {.batch_size = batch_size, .shuffle = true, .seed = seed, .num_workers = workers});
    const Tensor first = epoch_of(loader, 0);
    return cat({first, epoch_of(loader, 0)});
  };
  const Tensor random_state = get_rng_state();
  const Tensor expected = two_epochs(0, 4, 1);
  CHECK(std::set(expected.data_ptr<float>(), expected.data_ptr<float>() + 92).size() == 92);
  for (const int64_t workers : {1, 2, 9}) CHECK_SAME(two_epochs(workers, 3 + workers, 1), expected);
  CHECK(!two_epochs(0, 4, 2).equal(expected));
  CHECK_SAME(get_rng_state(), random_state);
}

TEST_CASE("a loader with workers resumes at the batch after the last that it handed out") {
  const data::LoaderOptions options{.batch_size = 4, .shuffle = true, .seed = 3, .num_workers = 3};
  data::Loader whole(Noisy(), options);
  data::Loader interrupted(Noisy(), options);
  const auto second_batch = ++interrupted.begin();
  CHECK(second_batch->at(0).size(0) == 4);
  data::Loader resumed(Noisy(), {.batch_size = 4, .shuffle = true});
  resumed.load_state_dict(interrupted.state_dict());
  CHECK_SAME(epoch_of(resumed, 0), epoch_of(whole, 0).slice(0, 8));
}

TEST_CASE("an exception in a worker reaches the loop as it is, after the batches before it") {
  for (const int64_t workers : {0, 4}) {
    data::Loader loader(Noisy{.broken = 9}, {.batch_size = 2, .num_workers = workers});
    int batches = 0;
    const auto loop = [&] {
      for ([[maybe_unused]] const auto& batch : loader) ++batches;
    };
    CHECK_THROWS_WITH_AS(loop(), "a broken item", std::out_of_range);
    CHECK(batches == 4);
  }
  struct Misshapen {
    size_t size() const { return 3; }
    Tensor get(size_t index) const {
      return index == 2 ? ones({2}).view({3}) : ones({static_cast<int64_t>(index)});
    }
  };
  CHECK_ERROR(data::Loader(Misshapen(), {.batch_size = 3, .num_workers = 1}).begin(), "Loader: item 2: view");
  CHECK_ERROR(data::Loader(Misshapen(), {.batch_size = 2}).begin(),
              "shape [0] in one item and [1] in another");
}

TEST_CASE("workers stay a bounded way ahead, and stop with the loop") {
  struct Counting {
    std::atomic<int>* made;
    int size() const { return 1000; }
    double operator[](int64_t /*index*/) const { return ++*made; }
  };
  std::atomic<int> made = 0;
  data::Loader loader(Counting{&made}, {.num_workers = 2, .prefetch_factor = 3});
  CHECK(loader.begin()->at(0).dtype() == kFloat32);
  CHECK(made <= 1 + 2 * 3);
}

TEST_CASE("a collate function makes batches of any type") {
  const std::vector<std::string> words = {"mortise", "and", "tenon"};
  data::LoaderOf joined(
      words, [](const std::vector<std::string>& items) { return items.front() + "-" + items.back(); },
      {.batch_size = 2, .num_workers = 2});
  std::string text;
  for (const std::string& batch : joined) text += batch + " ";
  CHECK(text == "mortise-and tenon-tenon ");

  const auto lengths = [](const std::vector<std::string>& items) {
    return std::vector{tensor({std::ssize(items[0])})};
  };
  data::Loader loader(words, lengths);
  CHECK_VALUES(epoch_of(loader, 0), {7, 3, 5});
  const std::vector<std::tuple<int, bool, std::vector<Tensor>>> items = {{1, true, {ones({2})}},
                                                                         {2, false, {zeros({2})}}};
  const std::vector<Tensor> batch = data::default_collate(items);
  CHECK_SAME(batch.at(1), tensor({true, false}));
  CHECK_VALUES(batch.at(2), {{1, 1}, {0, 0}});
}

TEST_CASE("weights set how often each row is drawn") {
  const Tensor weights = tensor({1, 0, 3});
  data::Loader loader({arange(3)}, {.batch_size = 300, .seed = 0, .weights = weights, .num_samples = 4000});
  CHECK(loader.size() == 14);
  const Tensor counts = bincount(epoch_of(loader, 0));
  CHECK(counts.sum().item<int>() == 4000);
  CHECK(counts[1].item<int>() == 0);
  CHECK(std::abs(counts[0].item<int>() - 1000) < 110);  // four standard deviations
  CHECK_ERROR(data::Loader({arange(3)}, {.batch_size = 300}).load_state_dict(loader.state_dict()),
              "num_samples");

  data::Loader once({arange(3)}, {.weights = weights, .num_samples = 2, .replacement = false});
  CHECK_VALUES(std::get<0>(epoch_of(once, 0).sort()), {0, 2});
  CHECK_ERROR(data::Loader({arange(3)}, {.weights = weights, .replacement = false}),
              "3 samples without replacement");
  CHECK_ERROR(data::Loader({arange(3)}, {.weights = -weights}), "not negative");
  CHECK_ERROR(data::Loader({arange(4)}, {.weights = weights}), "4 rows", "[3]");
  CHECK_ERROR(data::Loader({arange(4)}, {.num_samples = 2}), "needs weights");
  CHECK_ERROR(data::Loader({arange(4)}, {.num_workers = -1}), "num_workers");
}

TEST_SUITE_END();

}  // namespace tenon::test
