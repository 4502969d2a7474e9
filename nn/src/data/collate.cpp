#include "tenon/data/collate.h"

#include "tenon/ops.h"

namespace tenon {

std::vector<Tensor> detail::stack_fields(const std::vector<std::vector<Tensor>>& items) try {
  TENON_CHECK(!items.empty(), "a batch needs at least one item, but there are no items");
  std::vector<Tensor> batch;
  for (const std::vector<Tensor>& item : items) {
    TENON_CHECK(item.size() == items[0].size(),
                "all items of a batch must have the same number of fields, but one item has {} fields and "
                "another has {}",
                items[0].size(), item.size());
  }
  for (size_t field = 0; field < items[0].size(); ++field) {
    std::vector<Tensor> column;
    for (const std::vector<Tensor>& item : items) {
      column.push_back(item[field]);
      TENON_CHECK(item[field].sizes() == column[0].sizes(),
                  "field {} has shape {} in one item and {} in another; crop or pad the items, or give the "
                  "loader a collate function",
                  field, column[0].sizes(), item[field].sizes());
    }
    batch.push_back(stack(column));
  }
  return batch;
} catch (...) {
  rethrow_in("default_collate");
}

}  // namespace tenon
