"""One reader for each way in which other senders record memory."""
