CREATE TABLE hotmem_pack.mirror (hotmem_pack_version integer NOT NULL);

-- `record` is the canonical line and the only column that is read back; the rest is for queries.
CREATE TABLE hotmem_pack.records (
    id text COLLATE "C" PRIMARY KEY,
    namespace text NOT NULL,
    identifier text NOT NULL,
    origin text NOT NULL,
    audience text NOT NULL,
    role text NOT NULL,
    status text NOT NULL,
    trust text NOT NULL,
    title text NOT NULL,
    body text NOT NULL,
    tags jsonb NOT NULL,
    updated_at timestamptz,
    expires_at timestamptz,
    attachment text,
    has_vector boolean NOT NULL,
    fingerprint bytea NOT NULL,
    record text NOT NULL,
    words tsvector NOT NULL
);

CREATE TABLE hotmem_pack.links (
    record_id text COLLATE "C" REFERENCES hotmem_pack.records ON DELETE CASCADE,
    position integer,
    target text,
    target_id text COLLATE "C",
    rel text,
    weight numeric,
    PRIMARY KEY (record_id, position)
);

CREATE TABLE hotmem_pack.attachments (
    checksum text,
    part integer,
    bytes bytea NOT NULL,
    PRIMARY KEY (checksum, part)
);

CREATE TABLE hotmem_pack.origins (origin text PRIMARY KEY, audience text NOT NULL, held text);

-- Without punctuation, or the parser would take words for tags, paths or hosts; and with each
-- character of an unspaced script as a word.
CREATE FUNCTION hotmem_pack.plain_words(text) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE AS $$
    SELECT regexp_replace(
        regexp_replace($1, '[!-/:-@[-`{-~]+', ' ', 'g'), '([:UNSPACED:])', E' \\1 ', 'g'
    )
$$;

CREATE FUNCTION hotmem_pack.search(query text)
RETURNS TABLE (id text, identifier text, title text, body text, score real)
LANGUAGE sql STABLE AS $$
    SELECT r.id, r.identifier, r.title, r.body, ts_rank(r.words, wanted) AS score
    FROM hotmem_pack.records AS r, plainto_tsquery('english', hotmem_pack.plain_words($1)) AS wanted
    WHERE r.words @@ wanted AND r.status IN ('active', 'draft')
        AND (r.expires_at IS NULL OR r.expires_at > now())
    ORDER BY score DESC, r.id
$$;

-- A grant alone, or a default privilege, must not show private records to another role.
ALTER TABLE hotmem_pack.records ENABLE ROW LEVEL SECURITY;
ALTER TABLE hotmem_pack.links ENABLE ROW LEVEL SECURITY;
ALTER TABLE hotmem_pack.attachments ENABLE ROW LEVEL SECURITY;
ALTER TABLE hotmem_pack.origins ENABLE ROW LEVEL SECURITY;
CREATE POLICY readers ON hotmem_pack.records FOR SELECT USING (audience <> 'private');
CREATE POLICY readers ON hotmem_pack.links FOR SELECT
    USING (EXISTS (SELECT FROM hotmem_pack.records WHERE id = record_id));
CREATE POLICY readers ON hotmem_pack.attachments FOR SELECT
    USING (EXISTS (SELECT FROM hotmem_pack.records WHERE attachment = checksum));
