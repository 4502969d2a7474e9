// Members that TENON_FIELDS leaves out, by mistake or on purpose.

#include <deque>
#include <list>
#include <map>
#include <thread>
#include <unordered_map>

#include "checks.h"
#include "tenon/detail/type_name.h"

namespace tenon::test {
namespace {

using Names = std::vector<std::string>;

template <class Member>
struct Forgetful : nn::Module {
  nn::Linear listed{2, 2};
  Member forgotten;
  TENON_FIELDS(listed)

  explicit Forgetful(Member member) : forgotten(std::move(member)) {}
  Tensor operator()(const Tensor& x) const { return listed(x); }
};

template <class Member>
struct WithoutFields : nn::Module {
  Member forgotten;
  explicit WithoutFields(Member member) : forgotten(std::move(member)) {}
};

template <class Member>
struct Extended : nn::Linear {
  Member forgotten;
  explicit Extended(Member member) : Linear(2, 2), forgotten(std::move(member)) {}
};

template <class Member>
struct Deliberate : nn::Module {
  nn::Linear listed{2, 2};
  Member apart;
  TENON_FIELDS(listed)
  TENON_LEAVE_OUT(apart)

  explicit Deliberate(Member member) : apart(std::move(member)) {}
};

// The head's alias of the embedding is left out, so that a file holds that weight under one name.
struct TiedAcross : nn::Module {
  nn::Linear embedding{4, 2};
  Forgetful<nn::Parameter> head{embedding.weight};
  TENON_FIELDS(embedding, head)

  Tensor operator()(const Tensor& x) const { return head(embedding(x)); }
};

struct Plain {
  int64_t width = 2;
  nn::Linear layer{2, 2};
};

template <class Container, class Element>
Container holding(Element element) {
  Container container;
  container.push_back(std::move(element));
  return container;
}

template <class Element>
std::vector<Element> vector_of(Element element) {
  return holding<std::vector<Element>>(std::move(element));
}

template <class Member>
void check_refused_at_once(const std::function<Member()>& make, const char* member_class) {
  INFO(detail::type_name(typeid(Member)));
  CHECK_ERROR(Forgetful(make()).parameters(), "Forgetful", "TENON_FIELDS", "TENON_LEAVE_OUT", member_class);
  CHECK_ERROR(WithoutFields(make()).state_dict(), "WithoutFields", member_class);
  CHECK_ERROR(Extended(make()).to(kFloat64), "Extended", member_class);
  CHECK_ERROR(std::make_unique<Extended<Member>>(make())->eval(), "Extended", member_class);
  nn::Sequential outer{nn::ReLU(), Forgetful(make())};
  CHECK_ERROR(outer.load_state_dict({}), "Forgetful", member_class);
}

void train_step(const nn::Module& model, const std::function<Tensor()>& output) {
  optim::SGD optimizer(model.parameters());
  output().sum().backward();
  optimizer.step();
}

template <class Member>
void check_refused_unless_left_out(const std::function<Member()>& make,
                                   const char* member_class = "(Linear)") {
  check_refused_at_once(make, member_class);
  CHECK(Deliberate(make()).state_dict().keys() == Names{"listed.weight", "listed.bias"});
}

template <class Map>
Map with_layer_at(const typename Map::key_type& key) {
  Map layers;
  layers.try_emplace(key, 2, 2);
  return layers;
}

}  // namespace

TEST_SUITE_BEGIN("nn");

TEST_CASE("a forgotten member with a tensor is refused, in any class and by every call on the whole module") {
  check_refused_at_once<nn::Parameter>([] { return nn::Parameter(ones({7})); }, "(Parameter)");
  check_refused_at_once<nn::Parameter>([] { return nn::Parameter(ones({7}), false); }, "[7]");
  check_refused_at_once<nn::Buffer>([] { return nn::Buffer(ones({7})); }, "(Buffer)");
  check_refused_at_once<nn::LSTM>([] { return nn::LSTM(2, 5); }, "(LSTM)");
  check_refused_at_once<nn::BatchNorm1d>([] { return nn::BatchNorm1d(2, {.affine = false}); },
                                         "(BatchNorm1d)");
  check_refused_at_once<nn::Sequential>([] { return nn::Sequential{nn::Linear(4, 5)}; }, "(Sequential)");
  check_refused_at_once<std::optional<nn::Linear>>([] { return nn::Linear(4, 5); }, "(Linear)");
  check_refused_at_once<Plain>([] { return Plain(); }, "(Linear)");
  check_refused_at_once<std::vector<nn::Linear>>([] { return vector_of(nn::Linear(4, 5)); }, "(Linear)");
  check_refused_at_once<std::vector<nn::GRU>>([] { return vector_of(nn::GRU(4, 5)); }, "(GRU)");
  check_refused_at_once<std::vector<nn::Buffer>>([] { return std::vector<nn::Buffer>(3, ones({1})); },
                                                 "(Buffer)");

  const Forgetful model(nn::Linear(4, 5));
  const optim::Adam optimizer(model.forgotten.parameters());
  CHECK_ERROR(model.state_dict(), "Forgetful", "(Linear)");
  CHECK_ERROR(nn::summary(model, {1, 2}), "Forgetful", "(Linear)");
}

TEST_CASE("a forgotten member behind a pointer or in another container is refused too") {
  using Pointer = std::unique_ptr<nn::Linear>;
  using Layers = std::vector<nn::Linear>;
  using List = std::list<nn::Linear>;
  using Queue = std::deque<nn::Linear>;
  using ByName = std::map<std::string, nn::Linear>;
  using ByNumber = std::map<int, nn::Linear>;
  using Hashed = std::unordered_map<std::string, nn::Linear>;
  const auto make = [] { return std::make_unique<nn::Linear>(2, 2); };
  check_refused_unless_left_out<Pointer>(make);
  check_refused_unless_left_out<std::shared_ptr<nn::Linear>>(
      [] { return std::make_shared<nn::Linear>(2, 2); });
  check_refused_unless_left_out<List>([] { return holding<List>(nn::Linear(2, 2)); });
  check_refused_unless_left_out<Queue>([] { return holding<Queue>(nn::Linear(2, 2)); });
  check_refused_unless_left_out<std::vector<Pointer>>([&] { return vector_of(make()); });
  check_refused_unless_left_out<std::vector<Layers>>([] { return vector_of(vector_of(nn::Linear(2, 2))); });
  check_refused_unless_left_out<ByName>([] { return with_layer_at<ByName>("digits"); });
  check_refused_unless_left_out<ByNumber>([] { return with_layer_at<ByNumber>(3); });
  check_refused_unless_left_out<Hashed>([] { return with_layer_at<Hashed>("digits"); });
  check_refused_unless_left_out<std::unique_ptr<nn::Buffer>>(
      [] { return std::make_unique<nn::Buffer>(ones({1})); }, "(Buffer)");
  check_refused_at_once<std::unique_ptr<Plain>>([] { return std::make_unique<Plain>(); }, "(Linear)");
  check_refused_at_once<std::vector<Plain>>([] { return vector_of(Plain()); }, "(Linear)");
}

TEST_CASE("a forgotten vector is refused wherever it ends in memory") {
  std::vector<std::vector<Plain>> kept;  // so that each vector gets other addresses
  for (size_t count = 1; count <= 64; ++count) {
    Forgetful model{std::vector<Plain>(count)};
    CHECK_ERROR(model.parameters(), "Forgetful", "(Linear)");
    kept.push_back(std::move(model.forgotten));
  }
}

TEST_CASE("a forgotten member is refused whoever made it or trains it") {
  const Forgetful trained(vector_of(nn::Linear(2, 2)));
  const optim::SGD optimizer(trained.forgotten[0].parameters());
  CHECK_ERROR(trained.state_dict(), "Forgetful", "(Linear)");

  std::optional<Forgetful<std::unique_ptr<nn::Linear>>> made_elsewhere;
  std::thread([&] { made_elsewhere.emplace(std::make_unique<nn::Linear>(2, 2)); }).join();
  CHECK_ERROR(made_elsewhere.value().parameters(), "Forgetful", "(Linear)");

  Forgetful filled_later{std::vector<nn::Linear>()};
  CHECK(filled_later.parameters().size() == 2);
  filled_later.forgotten.emplace_back(2, 2);
  CHECK_ERROR(filled_later.parameters(), "Forgetful", "(Linear)");
}

TEST_CASE("a forgotten Dropout follows the mode, or is refused") {
  Forgetful in_place(nn::Dropout(0.5));
  in_place.eval();
  CHECK_SAME(in_place.forgotten(ones({64})), ones({64}));
  in_place.train();
  CHECK(in_place.forgotten.is_training());

  Extended in_vector(vector_of(nn::Sequential{nn::Dropout(0.5)}));
  in_vector.eval();
  CHECK_SAME(in_vector.forgotten[0](ones({64})), ones({64}));

  Forgetful behind_pointer(std::make_unique<nn::Sequential>(nn::ReLU(), nn::Dropout(0.5)));
  CHECK_ERROR(behind_pointer.eval(), "Forgetful", "(Sequential)", "behind a pointer");
}

TEST_CASE("TENON_LEAVE_OUT keeps a member out of training, saving, converting and the mode") {
  Deliberate model(nn::BatchNorm1d(2));
  const Deliberate moved = std::move(model);
  model = Deliberate(nn::BatchNorm1d(2));
  model.to(kFloat64);
  model.eval();
  CHECK(moved.parameters().size() == 2);
  CHECK(model.state_dict().keys() == Names{"listed.weight", "listed.bias"});
  CHECK(model.apart.weight.dtype() == kFloat32);
  CHECK(model.apart.is_training());
  CHECK(Deliberate(vector_of(nn::Linear(2, 2))).parameters().size() == 2);
}

TEST_CASE("TENON_FIELDS lists what pointers, maps and other containers hold") {
  struct Varied : nn::Module {
    std::unique_ptr<nn::Module> any = std::make_unique<nn::PReLU>();
    std::shared_ptr<nn::Linear> absent;
    std::map<std::string, nn::Parameter> by_name = {{"x", nn::Parameter(ones({1}))}};
    std::deque<nn::Buffer> queue = {ones({1})};
    Plain plain;
    TENON_FIELDS(any, absent, by_name, queue, plain.layer)
  };
  CHECK(Varied().state_dict().keys() ==
        Names{"any.weight", "by_name.x", "queue.0", "plain.layer.weight", "plain.layer.bias"});
}

TEST_CASE("a member that is tied, absent or without tensors need not be listed") {
  Forgetful tied{nn::Parameter()};
  CHECK(tied.parameters().size() == 2);
  tied.forgotten = tied.listed.weight;
  CHECK(tied.parameters().size() == 2);
  CHECK(Forgetful(nn::ReLU()).parameters().size() == 2);
  const TiedAcross model;
  CHECK(model.head.parameters().size() == 2);
  CHECK(model.parameters().size() == 4);
  CHECK(nn::summary(model, {1, 4}).parameters == 16);
}

TEST_CASE("modules that are no members are not taken for forgotten ones") {
  const std::array<nn::Linear, 2> neighbours = {nn::Linear(1, 1), nn::Linear(1, 1)};
  CHECK(neighbours[0].parameters().size() == 2);

  Forgetful model(std::string("room for a pointer"));
  static const nn::Linear global(2, 2);
  const nn::Sequential local{nn::Linear(2, 2), nn::Dropout(0.5)};
  const auto adversary = std::make_unique<nn::Sequential>(nn::Linear(2, 2), nn::Dropout(0.5));
  const optim::SGD of_adversary(adversary->parameters());
  const auto teacher = std::make_shared<nn::Linear>(2, 2);
  teacher->eval();
  const std::vector<nn::Parameter> gains(1, nn::Parameter(ones({1})));
  const optim::SGD of_gains(gains);
  const auto unused = std::make_unique<nn::Linear>(2, 2);

  const auto output = [&] { return global(local((*adversary)((*teacher)(model(ones({2})))))) * gains[0]; };
  train_step(model, output);
  model.eval();
  CHECK(output().numel() == 2);
  CHECK(model.state_dict().size() == 2);
}

TEST_CASE("a module may point to a layer on the stack, to a global one, or to another module's") {
  using Pointing = Forgetful<const nn::Linear*>;
  static const nn::Linear global(2, 2);
  const nn::Linear local(2, 2);
  const auto owner = std::make_unique<Forgetful<int>>(0);
  for (const nn::Linear* layer : {&global, &local, &std::as_const(owner->listed)})
    CHECK(Pointing(layer).parameters().size() == 2);

  std::vector<Forgetful<std::string>> ensemble;
  for (const char* name : {"first", "second", "third"}) ensemble.emplace_back(name);
  for (const auto& model : ensemble) CHECK(model.state_dict().size() == 2);
}

TEST_SUITE_END();

}  // namespace tenon::test
