// The body of a Hadoop SequenceFile; mrfast/formats/sequence_file.py handles its header.
//
//   record   Int size of key and value, Int size of the key, key, value (optionally compressed)
//   sync     Int -1, then the header's 16 random bytes: between some records, before every block
//   block    VLong count, then four times a VLong size and a compressed stream: the keys' sizes as
//            VLongs, the keys, the values' sizes, the values
#pragma once

#include <array>
#include <functional>
#include <optional>
#include <string>

#include "formats/hadoop/writables.h"
#include "io/buffered_file.h"
#include "io/mapped_file.h"
#include "pipeline/sink.h"
#include "pipeline/source.h"

namespace mrfast {

struct SequenceLayout {
  Writable key;
  Writable value;
  std::string sync;
  bool is_block_compressed;
  // Compresses or decompresses the bytes and appends the result. Empty for an uncompressed file.
  std::function<void(Buffer&, std::string_view)> codec;
};

// How a source converts Writables to Values.
enum class WritableForm : uint8_t {
  Python,     // as the nearest Python type
  Streaming,  // as Bytes: the content of a BytesWritable, else toString()
  JavaText,   // as the Bytes of toString()
};

// Reads from the first sync marker at or after `start` to the first marker at or after `end`. The
// end of the header, `body_offset`, counts as a sync marker at byte 0.
class SequenceSource : public Source {
 public:
  SequenceSource(const std::string& path, size_t body_offset, size_t start, size_t end,
                 SequenceLayout layout, WritableForm form);

  std::span<const Pair> next() override;
  std::string get_location(size_t index) override;
  uint64_t bytes_read() const override { return std::clamp(position(), start_, end_) - start_; }

 private:
  size_t position() const { return file_.size() - reader_.remaining().size(); }
  bool skip_sync_markers();
  void read_block();
  bool read_pair(Pair& pair);
  bool convert_writable(Value& value, Writable type);

  MappedFile file_;
  size_t start_;
  size_t end_;
  SequenceLayout layout_;
  WritableForm form_;
  WritableReader reader_;
  bool is_finished_ = false;

  std::array<Buffer, 4> block_;
  std::array<WritableReader, 4> streams_;
  int64_t remaining_in_block_ = 0;

  Buffer scratch_;
  Arena arena_;
  std::optional<size_t> rejected_offset_;  // the offset of a record that the next call must report
  size_t unit_start_ = 0;                  // the offset of the latest record or block
  std::array<size_t, kBatchPairs> offsets_{};
  std::array<Pair, kBatchPairs> pairs_;
};

class SequenceSink final : public Sink {
 public:
  // Appends the header for the types of `first_pair`, which is null for an empty file.
  using HeaderWriter = std::function<SequenceLayout(Buffer& out, const Pair* first_pair)>;
  // Throws the error for a key or value that does not match its Writable type.
  using TypeErrorHandler = std::function<void(Value field, bool is_key)>;

  SequenceSink(const std::string& path, HeaderWriter write_header,
               TypeErrorHandler throw_type_error)
      : file_(path),
        write_header_(std::move(write_header)),
        throw_type_error_(std::move(throw_type_error)) {}

  void write(std::span<const Pair> pairs) override;
  void close() override;

 private:
  enum Stream : uint8_t { kKeySizes, kKeys, kValueSizes, kValues };

  void write_sync(const SequenceLayout& layout);
  void write_record(const SequenceLayout& layout);
  void write_block(const SequenceLayout& layout);

  BufferedFile file_;
  HeaderWriter write_header_;
  TypeErrorHandler throw_type_error_;
  std::optional<SequenceLayout> layout_;
  std::array<Buffer, 4> streams_;
  int64_t block_record_count_ = 0;
  Buffer compressed_;
  uint64_t last_sync_ = 0;
};

}  // namespace mrfast
