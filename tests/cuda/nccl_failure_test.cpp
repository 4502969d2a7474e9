// The emulated NCCL refuses to send the host's memory, which lets a test make it fail.

#include "checks.h"
#include "collectives.h"

namespace tenon {

TEST_CASE("an exchange that NCCL refuses leaves no group open") {
  // A communicator is never destroyed, so its holder must last as long.
  static auto* const nccl =
      detail::connect_nccl({kCUDA, 0}, /*rank*/ 0, /*size*/ 1, [](const Tensor& /*id*/) {}).release();
  const Tensor sent = arange(4.0F);
  const Tensor received = zeros({4}, kCUDA);
  CHECK_ERROR(nccl->all_to_all({received, {4}}, {sent, {4}}, sizeof(float)), "ncclSend failed");
  nccl->all_to_all({received, {4}}, {sent.cuda(), {4}}, sizeof(float));
  CHECK_SAME(received.cpu(), sent);
}

}  // namespace tenon
