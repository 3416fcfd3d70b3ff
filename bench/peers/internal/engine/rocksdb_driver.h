// The C face of the RocksDB driver. Each call does a whole operation, so that crossing from Go costs little.
// A returned char* is an error message that the caller frees, or NULL.
// Pairs cross packed: key length u32, value length u32, key, value, in the machine's byte order.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct Driver Driver;
typedef struct Cursor Cursor;

typedef enum { PLAIN_KEYS, QUEUE_KEYS, LOG_KEYS, TABLE_KEYS, MESSAGE_KEYS } KeyShape;

typedef struct {
  KeyShape shape;
  size_t memtable_bytes, cache_bytes, block_bytes;
  int bloom_bits_per_key;
  bool sync, beyond_cache;
} DriverConfig;

typedef struct {
  char* error;
  size_t bytes;    // how much of the buffer was filled
  bool found;      // by driver_get
  Cursor* cursor;  // set when a scan filled the buffer: pass it to cursor_next or cursor_close
} ReadResult;

const char* driver_version(void);
char* driver_open(const char* dir, DriverConfig config, Driver** driver);
char* driver_close(Driver* driver);
char* driver_write(Driver* driver, const char* pairs, size_t bytes);
char* driver_settle(Driver* driver);
char* driver_compact(Driver* driver);
char* driver_expire(Driver* driver, int64_t min_phy_offset);
void driver_forget(Driver* driver, int64_t min_phy_offset);
ReadResult driver_get(Driver* driver, const char* key, size_t key_bytes, char* value, size_t capacity);
// The keys come as pairs with empty values. An absent key goes back as it came.
ReadResult driver_get_each(Driver* driver, const char* keys, size_t bytes, char* pairs, size_t capacity);
ReadResult driver_scan(Driver* driver, const char* lower, size_t lower_bytes, const char* upper, size_t upper_bytes,
                       size_t limit, char* pairs, size_t capacity);
ReadResult cursor_next(Cursor* cursor, char* pairs, size_t capacity);
void cursor_close(Cursor* cursor);

#ifdef __cplusplus
}
#endif
