identifier: accounts/harbour-ferries
summary: What we know about the Harbour Ferries account
importance: 0.8
tags: [account, transport]
