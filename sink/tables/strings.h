// StringIds, filled as rows come to need it.
#pragma once

#include <cstdint>
#include <vector>

#include "sink/sqlite/database.h"
#include "trace/names.h"
#include "trace/stack.h"
#include "trace/text.h"

namespace stepscope::sink {

/// A name's id in the file is its NameId. The sink's own text has ids far above those.
class StringTable {
 public:
  static constexpr std::int64_t kFirstOverheadName = std::int64_t{1} << 30U;
  static constexpr std::int64_t kFirstThreadName = kFirstOverheadName + 10;

  StringTable(const Database& database, const Names& names, std::int64_t max_bytes)
      : names_(names),
        insert_(database.prepare("INSERT OR IGNORE INTO StringIds VALUES (?, ?)")),
        max_bytes_(max_bytes) {}

  /// Names::kOverflow once the table is full.
  std::int64_t id(NameId name) { return name < stored_.size() && stored_[name] ? name : store(name); }

  void store_own(std::int64_t id, std::string_view text) { insert_.run(id, text); }

  /// Of all that has been stored.
  std::int64_t bytes() const { return bytes_; }

  void committed() {
    uncommitted_.clear();
    committed_bytes_ = bytes_;
  }

  void rolled_back() {
    for (const NameId name : uncommitted_) stored_[name] = false;
    uncommitted_.clear();
    bytes_ = committed_bytes_;
  }

 private:
  std::int64_t store(NameId name) {
    constexpr std::int64_t kRowBytes = 16;
    const std::int64_t size = std::ssize(names_[name]) + kRowBytes;
    // A frame is of no use without its callers, and stacks must leave room for the names of kernels.
    const std::optional<StackNode> frame = node_of(names_, name);
    if (frame && (id(frame->caller) != frame->caller || bytes_ + size > max_bytes_ / 2))
      return id(Names::kOverflow);
    if (name > Names::kOverflow && bytes_ + size > max_bytes_) return id(Names::kOverflow);
    insert_.run(name, valid_utf8(names_[name]));
    if (name >= stored_.size()) stored_.resize(names_.size());
    stored_[name] = true;
    uncommitted_.push_back(name);
    bytes_ += size;
    return name;
  }

  const Names& names_;
  Statement insert_;
  std::vector<bool> stored_;
  std::vector<NameId> uncommitted_;
  std::int64_t max_bytes_, bytes_ = 0, committed_bytes_ = 0;
};

}  // namespace stepscope::sink
