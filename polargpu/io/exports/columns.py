"""The names that known exports give to a study's columns."""


def _bluesky(prefix: str) -> dict[str, str]:
    names = {"author": "author.did", "text": "record.text", "time": "record.createdAt", "id": "uri"}
    return {role: prefix + name for role, name in names.items()}


# The table, columns that identify the export, and its names for our default columns.
KNOWN: list[tuple[str, str, dict[str, str]]] = [
    ("follows", "source target", {"follower": "source"}),  # Gephi
    ("follows", "fromnodeid tonodeid", {"follower": "fromnodeid", "target": "tonodeid"}),  # SNAP
    ("follows", "from to", {"follower": "from", "target": "to"}),  # igraph
    ("follows", "follower_id", {"follower": "follower_id"}),  # minet
    ("follows", "row column cell", {"follower": "row", "target": "column"}),  # a matrix, once it is read
    ("members", "icpsr bioname", {"id": "icpsr", "name": "bioname", "party": "party_code"}),  # Voteview
    ("members", "icpsr congress", {"id": "icpsr"}),
    ("members", "did handle", {"id": "did"}),
    (
        "users",
        "screen_name statuses_count",
        {"bio": "description", "followers": "followers_count", "posts": "statuses_count"},
    ),
    (
        "users",
        "username description",  # Twitter v2
        {"bio": "description", "followers": "public_metrics.followers_count", "posts": "public_metrics.tweet_count"},
    ),
    ("users", "screen_name tweets", {"bio": "description", "posts": "tweets"}),  # minet
    ("users", "did handle", {"id": "did", "bio": "description", "followers": "followersCount", "posts": "postsCount"}),
    ("users", "acct note", {"bio": "note", "followers": "followers_count", "posts": "statuses_count"}),  # Mastodon
    ("posts", "account.id content", {"author": "account.id", "text": "content", "time": "created_at"}),
    ("posts", "post.record.text", _bluesky("post.")),
    ("posts", "author.did record.text", _bluesky("")),
    ("posts", "user_did timestamp_utc", {"author": "user_did", "time": "timestamp_utc", "id": "uri"}),  # minet
    ("posts", "status_id user_id", {"author": "user_id", "time": "created_at", "id": "status_id"}),  # rtweet
    ("posts", "tweet_id author_id", {"id": "tweet_id"}),  # academictwitteR
    ("posts", "user.id created_at", {"author": "user.id", "time": "created_at"}),  # Twitter v1.1
    ("posts", "author_id text", {"author": "author_id", "time": "created_at"}),  # Twitter v2
    ("posts", "user_id screen_name", {"author": "user_id"}),  # congresstweets
    ("posts", "user_id timestamp_utc", {"author": "user_id", "time": "timestamp_utc"}),  # minet
]
