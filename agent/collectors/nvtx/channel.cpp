#include "agent/collectors/nvtx/channel.h"

#include <concurrentqueue/concurrentqueue.h>

#include <utility>
#include <vector>

namespace stepscope::agent {
namespace {

/// About 34,000 ranges. Each thread that has sent one keeps a page until it ends.
constexpr std::size_t kPages = 1024;
/// The reader is woken early enough to empty the pool long before it is full.
constexpr std::size_t kPagesPerWakeup = kPages / 8;

struct ReadPosition {
  NvtxPage* page;
  std::size_t read = 0;
};

}  // namespace

struct NvtxChannel::Pool {
  std::array<NvtxPage, kPages> pages;
  moodycamel::ConcurrentQueue<NvtxPage*> blank{2 * kPages}, taken{2 * kPages};
  std::atomic<std::size_t> pages_taken{0};
  /// Ours alone: the pages that senders have, or have sealed since the last drain.
  std::vector<ReadPosition> open;
};

void NvtxChannel::Sender::seal() {
  if (page_ != nullptr) std::exchange(page_, nullptr)->sealed.store(true, std::memory_order_release);
  left_ = 0;
}

bool NvtxChannel::Sender::next_page(NvtxChannel& channel) {
  Pool& pool = *channel.pool_;
  seal();
  NvtxPage* page = nullptr;
  if (!pool.blank.try_dequeue(page) || !pool.taken.enqueue(page)) {
    channel.dropped_.fetch_add(1, std::memory_order_relaxed);
    return false;
  }
  page_ = page;
  left_ = page->bytes.size();
  if (++pool.pages_taken % kPagesPerWakeup == 0) channel.wakeup_.notify();
  return true;
}

NvtxChannel::NvtxChannel(CuptiClock clock, Wakeup& wakeup)
    : clock_(clock), wakeup_(wakeup), pool_(std::make_unique<Pool>()) {
  for (NvtxPage& page : pool_->pages) pool_->blank.enqueue(&page);
}

NvtxChannel::~NvtxChannel() = default;

void NvtxChannel::drain(const std::function<void(const NvtxEvent&, std::string_view)>& receive) {
  clock_.calibrate();  // A range that is open now will need to know how the clocks stood.
  for (NvtxPage* page = nullptr; pool_->taken.try_dequeue(page);) pool_->open.push_back({page});
  for (auto& [page, read] : pool_->open) {
    // In this order, so that nothing can be added to a page that we take for finished.
    const bool sealed = page->sealed.load(std::memory_order_acquire);
    const std::size_t written = page->written.load(std::memory_order_acquire);
    if (read < written) clock_.calibrate();
    while (read < written) {
      NvtxEvent event;
      std::memcpy(&event, &page->bytes[read], sizeof event);
      event.start = clock_.convert(event.start);
      event.end = clock_.convert(event.end);
      receive(event, {page->bytes.data() + read + sizeof event, event.label_bytes});
      read += NvtxPage::room_for(event.label_bytes);
    }
    if (!sealed) continue;
    page->written = 0;
    page->sealed = false;
    pool_->blank.enqueue(std::exchange(page, nullptr));
  }
  std::erase_if(pool_->open, [](const ReadPosition& position) { return position.page == nullptr; });
}

std::int64_t NvtxChannel::resident_bytes() { return kPages * sizeof(NvtxPage); }

}  // namespace stepscope::agent
