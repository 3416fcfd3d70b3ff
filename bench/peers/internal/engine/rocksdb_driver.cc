//go:build rocksdb

#include "rocksdb_driver.h"

#include <rocksdb/cache.h>
#include <rocksdb/compaction_filter.h>
#include <rocksdb/db.h>
#include <rocksdb/filter_policy.h>
#include <rocksdb/table.h>
#include <rocksdb/version.h>

#include <atomic>
#include <cstring>

using namespace rocksdb;

namespace {

constexpr size_t kMiB = 1 << 20;
constexpr size_t kUnlimited = PTRDIFF_MAX;
constexpr char kSidePrefix = '\xff';

struct PairHeader {
  uint32_t key_bytes, value_bytes;
};

// Takes the next pair off the front of packed.
std::pair<Slice, Slice> Unpack(Slice* packed) {
  PairHeader header;
  memcpy(&header, packed->data(), sizeof header);
  Slice key(packed->data() + sizeof header, header.key_bytes), value(key.data() + key.size(), header.value_bytes);
  packed->remove_prefix(sizeof header + key.size() + value.size());
  return {key, value};
}

// Adds a pair to the *filled bytes of a buffer, if it fits.
bool Pack(Slice key, Slice value, char* pairs, size_t capacity, size_t* filled) {
  PairHeader header{static_cast<uint32_t>(key.size()), static_cast<uint32_t>(value.size())};
  size_t bytes = sizeof header + key.size() + value.size();
  if (*filled + bytes > capacity) return false;
  char* out = pairs + *filled;
  memcpy(out, &header, sizeof header);
  memcpy(out + sizeof header, key.data(), key.size());
  memcpy(out + sizeof header + key.size(), value.data(), value.size());
  *filled += bytes;
  return true;
}

Status TooLarge() { return Status::Incomplete("what was read is larger than the buffer"); }

bool HasPointReads(const DriverConfig& config) { return config.shape == PLAIN_KEYS || config.shape == TABLE_KEYS; }

char* Message(const Status& status) { return status.ok() ? nullptr : strdup(status.ToString().c_str()); }

// Removes the entries that point below the start of the commit log.
class ExpiryFilter : public CompactionFilter {
 public:
  explicit ExpiryFilter(int64_t min_phy_offset) : min_phy_offset_(min_phy_offset) {}
  const char* Name() const override { return "ExpiryFilter"; }
  bool Filter(int, const Slice&, const Slice& value, std::string*, bool*) const override {
    int64_t phy_offset = 0;
    for (size_t i = 0; i < sizeof phy_offset; i++) phy_offset = phy_offset << 8 | static_cast<uint8_t>(value[i]);
    return phy_offset < min_phy_offset_;
  }

 private:
  const int64_t min_phy_offset_;
};

struct ExpiryFilterFactory : CompactionFilterFactory {
  std::atomic<int64_t> min_phy_offset{0};
  const char* Name() const override { return "ExpiryFilterFactory"; }
  std::unique_ptr<CompactionFilter> CreateCompactionFilter(const CompactionFilter::Context&) override {
    return std::make_unique<ExpiryFilter>(min_phy_offset);
  }
};

BlockBasedTableOptions TableOptions(const DriverConfig& config) {
  BlockBasedTableOptions table;
  table.block_size = config.block_bytes;
  table.block_cache = HyperClockCacheOptions(config.cache_bytes, 0).MakeSharedCache();
  if (HasPointReads(config)) table.filter_policy.reset(NewBloomFilterPolicy(config.bloom_bits_per_key));
  if (config.beyond_cache) {  // By default, indexes and filters are held whole, and outside the cache's budget.
    table.cache_index_and_filter_blocks = table.partition_filters = true;
    table.index_type = BlockBasedTableOptions::kTwoLevelIndexSearch;
    table.metadata_cache_options.top_level_index_pinning = PinningTier::kAll;
  }
  return table;
}

ColumnFamilyOptions LeveledOptions(const DriverConfig& config) {
  ColumnFamilyOptions options;
  options.write_buffer_size = config.memtable_bytes;
  options.max_write_buffer_number = 4;
  options.compression = HasPointReads(config) ? kSnappyCompression : kLZ4Compression;
  options.table_factory.reset(NewBlockBasedTableFactory(TableOptions(config)));
  return options;
}

// Every upsert looks for its key first, and half of them find none.
ColumnFamilyOptions RowOptions(const DriverConfig& config) {
  ColumnFamilyOptions options = LeveledOptions(config);
  options.memtable_prefix_bloom_size_ratio = 0.02;
  options.memtable_whole_key_filtering = true;
  return options;
}

// The changes are compressed already, and come in order, so their files move down without being rewritten.
ColumnFamilyOptions ChangeOptions(DriverConfig config) {
  config.shape = LOG_KEYS;
  config.cache_bytes /= 8;
  ColumnFamilyOptions options = LeveledOptions(config);
  options.compression = kNoCompression;
  return options;
}

ColumnFamilyOptions MessageOptions(const DriverConfig& config) {
  ColumnFamilyOptions options = LeveledOptions(config);
  options.compression = kNoCompression;
  options.enable_blob_files = true;
  options.min_blob_size = 512;
  options.blob_cache = options.table_factory->GetOptions<BlockBasedTableOptions>()->block_cache;
  return options;
}

// What RocketMQ sets on both of its column families.
ColumnFamilyOptions RocketMQOptions(const DriverConfig& config, BlockBasedTableOptions table) {
  ColumnFamilyOptions options = LeveledOptions(config);
  table.filter_policy.reset(NewBloomFilterPolicy(16));
  options.table_factory.reset(NewBlockBasedTableFactory(table));
  options.level0_file_num_compaction_trigger = 2;
  options.level0_slowdown_writes_trigger = 8;
  options.level0_stop_writes_trigger = 10;
  options.target_file_size_multiplier = 2;
  return options;
}

ColumnFamilyOptions RocketMQEntryOptions(const DriverConfig& config, std::shared_ptr<ExpiryFilterFactory> filters) {
  BlockBasedTableOptions table = TableOptions(config);
  table.data_block_index_type = BlockBasedTableOptions::kDataBlockBinaryAndHash;
  ColumnFamilyOptions options = RocketMQOptions(config, table);
  if (!config.beyond_cache) options.bottommost_compression = kZSTD;  // It is slow to decompress at every read.
  options.compaction_style = kCompactionStyleUniversal;
  options.compaction_options_universal.size_ratio = 100;
  options.compaction_options_universal.max_size_amplification_percent = 25;
  options.compaction_options_universal.allow_trivial_move = true;
  options.target_file_size_base = 256 * kMiB;
  options.optimize_filters_for_hits = true;
  options.compaction_filter_factory = std::move(filters);
  return options;
}

ColumnFamilyOptions RocketMQOffsetOptions(DriverConfig config) {
  config.memtable_bytes /= 2;
  config.cache_bytes /= 8;
  ColumnFamilyOptions options = RocketMQOptions(config, TableOptions(config));
  options.compression = kNoCompression;
  options.max_bytes_for_level_multiplier = 2;
  options.inplace_update_support = true;
  return options;
}

}  // namespace

struct Driver {
  std::unique_ptr<DB> db;
  std::vector<ColumnFamilyHandle*> families;  // the data, then any for the keys with kSidePrefix
  std::shared_ptr<ExpiryFilterFactory> filters = std::make_shared<ExpiryFilterFactory>();
  ReadOptions read;
  WriteOptions write;

  ColumnFamilyHandle* FamilyOf(Slice key) {
    return !key.empty() && key[0] == kSidePrefix ? families.back() : families.front();
  }

  Status Compact(ColumnFamilyHandle* family) {
    CompactRangeOptions options;
    options.bottommost_level_compaction = BottommostLevelCompaction::kForceOptimized;
    return db->CompactRange(options, family, nullptr, nullptr);
  }
};

struct Cursor {
  std::string upper;
  Slice upper_bound;
  std::unique_ptr<Iterator> it;
  size_t left;
};

const char* driver_version() {
  static const std::string version = GetRocksVersionAsString();
  return version.c_str();
}

char* driver_open(const char* dir, DriverConfig config, Driver** opened) {
  auto driver = std::make_unique<Driver>();
  driver->write.sync = config.sync;
  DBOptions options;
  options.create_if_missing = options.create_missing_column_families = true;
  options.max_background_jobs = 4;
  options.bytes_per_sync = kMiB;
  if (config.sync) options.recycle_log_file_num = 4;
  std::vector<ColumnFamilyDescriptor> families{{kDefaultColumnFamilyName, LeveledOptions(config)}};
  if (config.shape == QUEUE_KEYS) {
    options.allow_concurrent_memtable_write = false;
    options.max_background_jobs = 32;
    options.max_subcompactions = 8;
    families = {{kDefaultColumnFamilyName, RocketMQEntryOptions(config, driver->filters)},
                {"offset", RocketMQOffsetOptions(config)}};
  } else if (config.shape == TABLE_KEYS) {
    families = {{kDefaultColumnFamilyName, RowOptions(config)}, {"changes", ChangeOptions(config)}};
  } else if (config.shape == MESSAGE_KEYS) {
    families = {{kDefaultColumnFamilyName, MessageOptions(config)}};
  }
  Status status = DB::Open(options, dir, families, &driver->families, &driver->db);
  if (status.ok()) *opened = driver.release();
  return Message(status);
}

char* driver_close(Driver* driver) {
  std::unique_ptr<Driver> owned(driver);
  for (ColumnFamilyHandle* family : driver->families) driver->db->DestroyColumnFamilyHandle(family);
  return Message(driver->db->Close());
}

char* driver_write(Driver* driver, const char* pairs, size_t bytes) {
  thread_local WriteBatch batch;
  batch.Clear();
  for (Slice packed(pairs, bytes); !packed.empty();) {
    auto [key, value] = Unpack(&packed);
    if (Status status = batch.Put(driver->FamilyOf(key), key, value); !status.ok()) return Message(status);
  }
  return Message(driver->db->Write(driver->write, &batch));
}

char* driver_settle(Driver* driver) {
  WaitForCompactOptions options;
  options.flush = true;
  return Message(driver->db->WaitForCompact(options));
}

char* driver_compact(Driver* driver) {
  for (ColumnFamilyHandle* family : driver->families) {
    if (Status status = driver->Compact(family); !status.ok()) return Message(status);
  }
  return nullptr;
}

void driver_forget(Driver* driver, int64_t min_phy_offset) { driver->filters->min_phy_offset = min_phy_offset; }

char* driver_expire(Driver* driver, int64_t min_phy_offset) {
  driver_forget(driver, min_phy_offset);
  return Message(driver->Compact(driver->families.front()));
}

ReadResult driver_get(Driver* driver, const char* key, size_t key_bytes, char* value, size_t capacity) {
  PinnableSlice pinned;
  Status status = driver->db->Get(driver->read, driver->families.front(), Slice(key, key_bytes), &pinned);
  if (status.IsNotFound()) return {};
  if (pinned.size() > capacity) status = TooLarge();
  if (!status.ok()) return {.error = Message(status)};
  memcpy(value, pinned.data(), pinned.size());
  return {.bytes = pinned.size(), .found = true};
}

ReadResult driver_get_each(Driver* driver, const char* keys, size_t bytes, char* pairs, size_t capacity) {
  std::vector<Slice> wanted;
  for (Slice packed(keys, bytes); !packed.empty();) wanted.push_back(Unpack(&packed).first);
  std::vector<PinnableSlice> values(wanted.size());
  std::vector<Status> statuses(wanted.size());
  driver->db->MultiGet(driver->read, driver->families.front(), wanted.size(), wanted.data(), values.data(),
                       statuses.data());
  ReadResult result{};
  for (size_t i = 0; i < wanted.size(); i++) {
    if (!statuses[i].ok() && !statuses[i].IsNotFound()) return {.error = Message(statuses[i])};
    if (!Pack(wanted[i], values[i], pairs, capacity, &result.bytes)) return {.error = Message(TooLarge())};
  }
  return result;
}

ReadResult driver_scan(Driver* driver, const char* lower, size_t lower_bytes, const char* upper, size_t upper_bytes,
                       size_t limit, char* pairs, size_t capacity) {
  auto cursor = new Cursor{.left = limit};
  ReadOptions options = driver->read;
  options.fill_cache = limit != kUnlimited;
  if (upper_bytes > 0) {
    cursor->upper_bound = cursor->upper.assign(upper, upper_bytes);
    options.iterate_upper_bound = &cursor->upper_bound;
  }
  cursor->it.reset(driver->db->NewIterator(options, driver->FamilyOf(Slice(lower, lower_bytes))));
  cursor->it->Seek(Slice(lower, lower_bytes));
  return cursor_next(cursor, pairs, capacity);
}

ReadResult cursor_next(Cursor* cursor, char* pairs, size_t capacity) {
  ReadResult result{};
  for (Iterator& it = *cursor->it; it.Valid(); it.Next()) {
    if (!Pack(it.key(), it.value(), pairs, capacity, &result.bytes)) {
      if (result.bytes == 0) result.error = Message(TooLarge());
      result.cursor = cursor;
      return result;
    }
    if (--cursor->left == 0) break;
  }
  result.error = Message(cursor->it->status());
  cursor_close(cursor);
  return result;
}

void cursor_close(Cursor* cursor) { delete cursor; }
