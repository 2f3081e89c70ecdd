//! The operations of bolt-web, as typed requests and replies.
