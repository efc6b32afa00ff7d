-- Which ended jobs the history has. With a history, each is in `uncopied`, `copying` or `copied` for as long as it is
-- in Redis. An id in one of those with no job was deleted. An id in none of them, with no job, may have left.
local batch = require('batch')
local clock = require('clock')
local keys = require('keys')

local call, now = batch.call, clock.now
local M = {}

-- A copied job stays at least this long, so what was seen of Redis and the history since then still holds.
M.SETTLING = 5000

local LARGEST_FILTER = 2 ^ 24

local installation, known = batch.memoize(function()
  local id, left, unfiltered = unpack(call('HMGET', keys.history, 'id', 'left', 'unfiltered'))
  return {id = id, left = tonumber(left) or 0, unfiltered = tonumber(unfiltered) or 0}
end)

function M.history_id()
  return installation(true).id
end

-- Whether any job that is still kept has left Redis.
function M.has_left()
  return installation(true).left > now
end

function M.note_left(over)
  if over > installation(true).left then call('HSET', keys.history, 'left', over) end
  known[true] = nil
end

function M.forget()
  known[true] = nil
end

-- For jobs that have ended, have changed since, or are ended no longer. Never for one that has left.
function M.changed(ids)
  if M.history_id() then batch.defer_all('ZADD', keys.uncopied, now, ids, '') end
end

function M.is_pending(id)
  return call('ZSCORE', keys.uncopied, id) ~= false or call('SISMEMBER', keys.copying, id) == 1
end

-- For an id that has no job.
function M.may_have_left(id)
  return M.has_left() and not (call('ZSCORE', keys.copied, id) or M.is_pending(id))
end

function M.is_fresh(as_of)
  return as_of and math.abs(now - as_of) < M.SETTLING
end

-- The repeat keys that have left are in two Bloom filters, so that a new key seldom has to be sought in the history.
-- The first takes no more, and once it has expired the second takes its place.
local bits_in, sizes = batch.memoize(function(number) return 8 * call('STRLEN', keys.left_keys .. number) end)

local function offsets(digest, number)
  local found = {}
  for i = 1, 3 do found[i] = tonumber(string.sub(digest, 7 * i - 6, 7 * i), 16) % bits_in(number) end
  return unpack(found)
end

function M.add_left_keys(digests, over, redis_size)
  local key = keys.left_keys .. 2
  if bits_in(1) == 0 and bits_in(2) > 0 then call('RENAME', key, keys.left_keys .. 1) end
  if call('EXISTS', key) == 0 then
    call('SETBIT', key, 8 * math.min(math.floor(redis_size / 64), LARGEST_FILTER) - 1, 0)
    call('PEXPIREAT', key, over)
  end
  sizes[1], sizes[2] = nil, nil
  for _, digest in ipairs(digests) do
    local a, b, c = offsets(digest, 2)
    call('BITFIELD', key, 'SET', 'u1', a, 1, 'SET', 'u1', b, 1, 'SET', 'u1', c, 1)
  end
  call('PEXPIREAT', key, over, 'GT')
end

function M.key_may_have_left(digest)
  -- The history has jobs that this Redis never knew.
  if installation(true).unfiltered > now then return true end
  for number = 1, M.has_left() and 2 or 0 do
    if bits_in(number) > 0 then
      local a, b, c = offsets(digest, number)
      local bits = call('BITFIELD_RO', keys.left_keys .. number, 'GET', 'u1', a, 'GET', 'u1', b, 'GET', 'u1', c)
      if bits[1] + bits[2] + bits[3] == 3 then return true end
    end
  end
  return false
end

return M
