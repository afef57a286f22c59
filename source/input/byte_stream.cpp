#include "source/input/byte_stream.h"

#include <fcntl.h>
#include <lzma.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <vector>

#include "trace/descriptor.h"
#include "trace/error.h"
#include "trace/text.h"

namespace stepscope::source {

class ByteStream::Source {
 public:
  virtual ~Source() = default;

  /// The next bytes, which read() will still give.
  std::string_view peek() {
    if (peeked_.empty()) {
      std::string bytes(kHeadBytes, '\0');
      bytes.resize(read(bytes.data(), bytes.size()));
      peeked_ = std::move(bytes);
    }
    return peeked_;
  }

  std::size_t read(char* out, std::size_t size) {
    std::size_t done = peeked_.copy(out, size);
    peeked_.erase(0, done);
    for (std::size_t more = 0; done < size && (more = read_some(out + done, size - done)) > 0;) done += more;
    return done;
  }

 protected:
  /// Gives 0 only at the end.
  virtual std::size_t read_some(char* out, std::size_t size) = 0;

  std::string peeked_;
};

class ByteStream::File final : public Source {
 public:
  explicit File(const std::filesystem::path& path) {
    struct stat status {};
    if (stat(path.c_str(), &status) != 0) {
      const int cause = errno;
      if (cause != ENOENT) fail(cause);
      throw Error(lstat(path.c_str(), &status) == 0 ? "a link to a file that does not exist"
                                                    : "no such file");
    }
    if (S_ISFIFO(status.st_mode))
      throw Error("not a regular file, but a pipe: save the trace to a file first");
    if (!S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode)) throw Error("not a regular file");
    size = static_cast<std::uint64_t>(status.st_size);
    descriptor_ = Descriptor(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
    if (!descriptor_) fail(errno);
    // SQLite reads a summary's pages out of order, and would wait for the disk at every jump.
    constexpr off_t kReadAheadBytes = 512 << 10;
    posix_fadvise(descriptor_.get(), 0, kReadAheadBytes, POSIX_FADV_WILLNEED);
  }

  void seek(std::uint64_t to) {
    peeked_.clear();
    offset = to;
  }

  std::uint64_t size = 0, offset = 0;

 private:
  [[noreturn]] static void fail(int cause) {
    throw Error(sformat("cannot read it: {}", std::strerror(cause)));
  }

  std::size_t read_some(char* out, std::size_t most) override {
    const ssize_t got = pread(descriptor_.get(), out, most, static_cast<off_t>(offset));
    if (got < 0) fail(errno);
    offset += static_cast<std::uint64_t>(got);
    return static_cast<std::size_t>(got);
  }

  Descriptor descriptor_;
};

namespace {

using Source = ByteStream::Source;

constexpr std::size_t kBlockBytes = 1 << 16;

class Gzip final : public Source {
 public:
  explicit Gzip(std::unique_ptr<Source> packed) : packed_(std::move(packed)) {
    constexpr int kGzipHeader = 16;
    if (inflateInit2(&stream_, MAX_WBITS + kGzipHeader) != Z_OK) throw std::bad_alloc();
  }
  ~Gzip() override { inflateEnd(&stream_); }

 private:
  std::size_t read_some(char* out, std::size_t size) override {
    const auto room = static_cast<uInt>(std::min<std::size_t>(size, UINT32_MAX));
    stream_.next_out = reinterpret_cast<Bytef*>(out);
    stream_.avail_out = room;
    while (stream_.avail_out == room) {
      if (stream_.avail_in == 0) {
        stream_.avail_in = static_cast<uInt>(packed_->read(block_.data(), block_.size()));
        stream_.next_in = reinterpret_cast<Bytef*>(block_.data());
      }
      if (member_ended_) {
        // Another member may follow. Anything else is padding, which gzip ignores too.
        if (stream_.avail_in == 0 || static_cast<char>(*stream_.next_in) != kGzipMagic[0]) break;
        inflateReset(&stream_);
      }
      const int status = inflate(&stream_, Z_NO_FLUSH);
      if (status == Z_MEM_ERROR) throw std::bad_alloc();
      if (status != Z_OK && status != Z_STREAM_END) throw Error("the gzip data is truncated or damaged");
      member_ended_ = status == Z_STREAM_END;
    }
    return room - stream_.avail_out;
  }

  std::unique_ptr<Source> packed_;
  std::vector<char> block_ = std::vector<char>(kBlockBytes);
  z_stream stream_{};
  bool member_ended_ = false;
};

class Xz final : public Source {
 public:
  explicit Xz(std::unique_ptr<Source> packed) : packed_(std::move(packed)) {
    if (lzma_stream_decoder(&stream_, kMostMemory, LZMA_CONCATENATED) != LZMA_OK) throw std::bad_alloc();
  }
  ~Xz() override { lzma_end(&stream_); }

 private:
  /// `xz -9` needs 65 MiB.
  static constexpr std::uint64_t kMostMemory = std::uint64_t{1} << 30U;

  std::size_t read_some(char* out, std::size_t size) override {
    stream_.next_out = reinterpret_cast<std::uint8_t*>(out);
    stream_.avail_out = size;
    while (stream_.avail_out == size && !ended_) {
      if (stream_.avail_in == 0) {
        stream_.avail_in = packed_->read(block_.data(), block_.size());
        stream_.next_in = reinterpret_cast<std::uint8_t*>(block_.data());
      }
      const lzma_ret status = lzma_code(&stream_, stream_.avail_in > 0 ? LZMA_RUN : LZMA_FINISH);
      if (status == LZMA_MEM_ERROR) throw std::bad_alloc();
      if (status == LZMA_MEMLIMIT_ERROR)
        throw Error(sformat("unpacking the xz data takes {} of memory, and the limit is {}",
                            bytes_text(static_cast<double>(lzma_memusage(&stream_))),
                            bytes_text(kMostMemory)));
      if (status != LZMA_OK && status != LZMA_STREAM_END) throw Error("the xz data is truncated or damaged");
      ended_ = status == LZMA_STREAM_END;
    }
    return size - stream_.avail_out;
  }

  std::unique_ptr<Source> packed_;
  std::vector<char> block_ = std::vector<char>(kBlockBytes);
  lzma_stream stream_ = LZMA_STREAM_INIT;
  bool ended_ = false;
};

void check_expansion(std::uint64_t unpacked, std::uint64_t packed) {
  // Real traces shrink 10 to 100 times. A small file may do better, and costs little however it does.
  constexpr std::uint64_t kMostExpansion = 500, kAlwaysUnpacked = std::uint64_t{1} << 30U;
  if (unpacked > kMostUnpackedBytes)
    throw Error(sformat("it unpacks to more than the limit of {}", bytes_text(kMostUnpackedBytes)));
  if (unpacked > kAlwaysUnpacked && unpacked / kMostExpansion > packed)
    throw Error(
        sformat("it unpacks to over {}, at more than the limit of {} times its size, which no trace does",
                bytes_text(kAlwaysUnpacked), kMostExpansion));
}

}  // namespace

ByteStream::ByteStream(const std::filesystem::path& path) {
  auto file = std::make_unique<File>(path);
  file_ = file.get();
  source_ = std::move(file);
  // Tools that pack whatever they upload also pack what was packed already.
  constexpr int kMostLayers = 2;
  for (int layer = 0; layer < kMostLayers; ++layer) {
    if (source_->peek().starts_with(kGzipMagic))
      source_ = std::make_unique<Gzip>(std::move(source_));
    else if (source_->peek().starts_with(kXzMagic))
      source_ = std::make_unique<Xz>(std::move(source_));
  }
  packed_ = source_.get() != file_;
  head_ = source_->peek();
}

ByteStream::~ByteStream() = default;

double ByteStream::share_read() const {
  return std::min(1.0, static_cast<double>(file_->offset) / static_cast<double>(file_->size + 1));
}

std::size_t ByteStream::read(char* out, std::size_t size) {
  if (!packed_ && file_->size > kMostUnpackedBytes)
    throw Error(sformat("it takes {}, and the limit is {}: profile fewer steps, or without stacks",
                        bytes_text(static_cast<double>(file_->size)), bytes_text(kMostUnpackedBytes)));
  const std::size_t got = source_->read(out, size);
  given_ += got;
  if (packed_) check_expansion(given_, file_->offset);
  return got;
}

void ByteStream::skip_to_last(std::uint64_t size) {
  if (file_->size > file_->offset + size) file_->seek(file_->size - size);
}

}  // namespace stepscope::source
