#include "checks.h"

namespace tenon::test {
namespace {

// tests/fixtures/checkpoint-1.safetensors is this run, with seed 0, after its third step.
struct Run {
  nn::Sequential model;
  optim::AdamW optimizer{model.parameters(), {.lr = 0.1}};
  optim::StepLR schedule{optimizer, 2, {.gamma = 0.5}};
  data::Loader loader{{randn({10, 2}), arange(10) % 2}, {.batch_size = 2, .shuffle = true}};
  int64_t step = 0;
  double last_loss = 0;
  RunParts parts = {{"model", model},   {"optimizer", optimizer}, {"schedule", schedule},
                    {"loader", loader}, {"step", step},           {"last_loss", last_loss}};

  explicit Run(int64_t width = 3) : model((manual_seed(0), nn::Linear(2, width))) {
    model.push_back(nn::BatchNorm1d(width, {.affine = false}));
    model.push_back(nn::Dropout(0.3));
  }

  void train_until(int64_t end, const std::function<void()>& at_end = [] {}) {
    while (step < end) {
      for (const auto& batch : loader) {
        optimizer.zero_grad();
        const Tensor loss = cross_entropy(model(batch[0]), batch[1]);
        loss.backward();
        optimizer.step();
        schedule.step();
        last_loss = loss.item<double>();
        if (++step == end) return at_end();
      }
    }
  }

  std::string bytes() const {
    const TempFolder folder;
    save_checkpoint(folder / "run", parts);
    return read_file(folder / "run");
  }
};

}  // namespace

TEST_SUITE_BEGIN("nn");

TEST_CASE("a run that resumes after any step ends with the bytes of an unbroken one") {
  const TempFolder folder;
  Run whole;
  whole.train_until(12);
  const std::string expected = whole.bytes();
  for (int64_t stop = 0; stop < 12; ++stop) {
    Run first;
    const auto save_first = [&] { save_checkpoint(folder / "run", first.parts); };
    stop == 0 ? save_first() : first.train_until(stop, save_first);
    Run second;
    manual_seed(99);
    load_checkpoint(folder / "run", second.parts);
    CHECK(second.step == stop);
    second.train_until(12);
    CHECK(second.bytes() == expected);
  }
}

TEST_CASE("a checkpoint of format version 1 opens whole") {
  const std::string path = fixture_path("checkpoint-1.safetensors");
  Run run;
  load_checkpoint(path, run.parts, {{"name", "version 1"}});
  const TempFolder folder;
  save_checkpoint(folder / "again", run.parts);
  const StateDict again = load(folder / "again");
  for (const auto& [name, values] : load(path)) CHECK_SAME(again.at(name), values);
  CHECK(run.step == 3);
  CHECK(run.optimizer.lr() == 0.05);
  run.train_until(4, [&] { CHECK_VALUES(run.loader.state_dict().at("position"), 4); });
}

TEST_CASE("a change to any byte of a checkpoint is refused, and then nothing has changed") {
  const TempFolder folder;
  Run saved;
  saved.train_until(3);
  const std::string good = saved.bytes();
  Run run;
  const std::string before = run.bytes();
  for (size_t i = 0; i < good.size(); ++i) {
    std::string damaged = good;
    damaged[i] ^= 1;
    write_file(folder / "run", damaged);
    CHECK_ERROR(load_checkpoint(folder / "run", run.parts), folder / "run");
  }
  CHECK_ERROR(load_checkpoint(folder / "run", run.parts), "checksum");
  CHECK(run.bytes() == before);
}

TEST_CASE("a newer format, another model or another run is refused by name, and then nothing has changed") {
  const TempFolder folder;
  const std::string path = folder / "run";
  Run saved;
  saved.train_until(3);
  save_checkpoint(path, saved.parts, {{"--lr", "0.1"}});
  const auto check = [&](Run& run, const RunParts& parts, const Metadata& settings, const char* cause) {
    const std::string before = run.bytes();
    CHECK_ERROR(load_checkpoint(path, parts, settings), path, cause);
    CHECK(run.bytes() == before);
  };
  Run wider(4);
  check(wider, wider.parts, {{"--lr", "0.1"}},
        "part 'model': the state does not fit this Sequential: '0.weight'");
  Run empty;
  empty.model.to(kMeta);
  CHECK_ERROR(load_checkpoint(path, empty.parts, {{"--lr", "0.1"}}), "part 'model': it is on meta");
  Run run;
  check(run, run.parts, {{"--lr", "0.2"}}, "--lr was '0.1', but is '0.2' here");
  check(run, {{"model", run.model}}, {{"--lr", "0.1"}}, "the list of parts was 'last_loss, loader, model,");
  data::Loader longer({ones({11})});
  RunParts with_longer = run.parts;
  with_longer[3] = {"loader", longer};
  check(run, with_longer, {{"--lr", "0.1"}}, "part 'loader'");

  Metadata metadata = load_metadata(path);
  metadata.at("tenon.checkpoint.version") = "4";
  save(load(path), path, metadata);
  check(run, run.parts, {}, "format version 4, and this Tenon reads up to 3");
  save(run.model.state_dict(), path);
  check(run, run.parts, {}, "not a checkpoint");
  CHECK_ERROR(save_checkpoint(path, {{"a.b", run.step}}), "without dots");
  CHECK_ERROR(save_checkpoint(path, {{"random", run.step}}), "two parts are named 'random'");
}

TEST_CASE("a checkpoint keeps a generator of one's own") {
  const TempFolder folder;
  Generator generator(5);
  rand({3}, generator);
  save_checkpoint(folder / "run", {{"noise", generator}});
  const Tensor expected = rand({3}, generator);
  load_checkpoint(folder / "run", {{"noise", generator}});
  CHECK_SAME(rand({3}, generator), expected);
}

TEST_SUITE_END();

}  // namespace tenon::test
