-- A job's streamed text is a list of pieces, `text:N` in its `items` hash, to which attempts only add. Each is
-- "AT AUTHOR TEXT": cut the text at AT, then add TEXT.
local attachments = require('attachments')
local batch = require('batch')
local keys = require('keys')
local record = require('record')
local tables = require('tables')

local M = {}

local MOST_PIECES = 1000

function M.add(job, pieces)
  attachments.attach(job)
  for _, piece in ipairs(pieces) do
    job.state.pieces = (job.state.pieces or 0) + 1
    batch.defer('HSET', keys.items .. job.uid, 'text:' .. job.state.pieces, table.concat(piece, ' '))
  end
  record.announce(job)
end

function M.read(uid, after)
  local pieces, size = {}, 0
  while #pieces < MOST_PIECES and size < tables.PAGE do
    local piece = batch.call('HGET', keys.items .. uid, 'text:' .. after + #pieces + 1)
    if not piece then break end
    pieces[#pieces + 1], size = piece, size + #piece
  end
  return pieces
end

function M.read_own(job, after)
  return {pieces = M.read(job.uid, after)}
end

return M
