-- Lets writes in again. It is a file of its own, so that the one before is never run again after them.
ALTER TABLE key_versions CHANGE COLUMN migrating last_decided_at BIGINT NOT NULL;
