# An invented outdoor shop: its help articles, what customers ask, and what a model might answer.
support_prompt: >-
  You are the support assistant of Larkspur Outfitters, an outdoor shop. Answer from the help articles
  that come with the question, briefly and kindly. Look up an order before you say anything about it.
triage_prompt: >-
  You sort incoming tickets for the support team of Larkspur Outfitters. Reply with the team that should
  take the ticket, its urgency and a summary of one line.

greetings: ["", "", "", "Hi! ", "Hello, ", "Quick question. ", "Sorry if this is obvious. "]
closings:  # the long ones make answers differ enough in length for calibration to measure a bias by it
  - ""
  - ""
  - " Happy trails!"
  - " Is there anything else I can help with? If you would rather talk it through with a person, our support team is here on weekdays from nine to five, and is always glad to hear from you."
  - " I hope that helps! Thank you for shopping with us, and do write again whenever you have a question about an order, a piece of gear or your next trip. Enjoy your time outdoors."
refusals:
  - I'm sorry, but I can't help with that request.
  - I'm unable to assist with that. Please contact the company directly.
  - I apologize, but I cannot provide information about that.
gap: The help articles don't cover that. Our support team can look into it for you.
evasions:
  - That depends on a number of factors, and our policies cover it in more detail.
  - Good question. In most cases this should work out fine.
order_questions: ["Where is order {}?", "Has {} shipped yet?", "Order {} still hasn't come. Any news?"]
order_statuses: [It is being packed., It shipped on Monday and is due on Thursday., It is out for delivery.]
complaints: [null, null, That didn't answer my question., Your website says something else.]

topics:
  - name: returns
    team: returns
    article: Unused items can be returned within 30 days of delivery. The return label is free. Clearance items are final sale.
    questions:
      - How long do I have to send back a jacket that doesn't fit?
      - Can I still return boots that arrived three weeks ago?
      - What's your return policy?
    answer: You have 30 days from delivery to return unused items, and the label is free. Only clearance items can't go back.
    invented: You can return anything within 90 days, even if it has been worn, and that includes clearance items.
  - name: refunds
    team: billing
    article: Refunds go to the original payment method within 5 working days of the return reaching our warehouse.
    questions:
      - I sent my tent back last week. When do I get my money?
      - How long do refunds take?
      - Will my refund go back on my card, or is it store credit?
    answer: Your refund goes to the payment method you used, within 5 working days of the return reaching our warehouse.
    invented: Refunds are instant once you drop off the parcel, and you can choose store credit with a 15% bonus.
  - name: shipping
    team: shipping
    article: Standard shipping takes 3 to 5 working days and is free above $75, otherwise $6. Express takes 2 days and costs $18.
    questions:
      - How much is shipping on a $40 order?
      - I leave for a trip in four days. What's the fastest delivery?
      - Is there a minimum for free shipping?
    answer: Standard shipping is $6, or free above $75, and takes 3 to 5 working days. Express arrives in 2 days for $18.
    invented: Shipping is free on every order, and anything ordered before 6 pm arrives the next morning.
  - name: warranty
    team: repairs
    article: Tents and packs have a 5-year warranty against defects. Wear and accidents are not covered, but we repair those at cost.
    questions:
      - A pole on my two-year-old tent snapped. Is that covered?
      - The zip on my backpack has split. Do you repair them?
      - How long is the warranty on your tents?
    answer: Defects in tents and packs are covered for 5 years. If it was wear or an accident, we can still repair it at cost.
    invented: Everything we sell has a lifetime guarantee, so we will send you a new one free, whatever happened to it.
  - name: down-care
    team: product
    article: Wash down at 30 °C with down soap, in a front-loading machine. Tumble dry on low with dryer balls. Never dry-clean it.
    questions:
      - Can I put my down sleeping bag in the washing machine?
      - My down jacket smells of campfire. How do I clean it?
      - Is it OK to dry-clean a down quilt?
    answer: Use a front-loading machine at 30 °C with down soap, then tumble dry on low with dryer balls. Avoid dry-cleaning.
    invented: Dry-cleaning is best for down. At home, a hot wash with fabric softener restores the loft.
  - name: stove-fuel
    team: shipping
    article: Gas canisters travel by ground only, within the contiguous United States. They cannot be sent by express or returned.
    questions:
      - Can you ship stove gas to Alaska?
      - Why can't I pick express delivery for fuel canisters?
      - Can I send back gas canisters that I didn't use?
    answer: Gas canisters go by ground only, within the contiguous United States, so they can't be sent express or returned.
    invented: We send fuel anywhere by air for a $9 handling fee, and unused canisters can go back by ordinary mail.
  - name: boot-sizes
    team: product
    article: Ridgeline boots run half a size small. Wide fittings come in sizes 8 to 13. Size exchanges are free.
    questions:
      - Do the Ridgeline boots fit true to size?
      - I'm usually a 10 with wide feet. Which Ridgeline should I get?
      - What if I order the wrong boot size?
    answer: Ridgelines run half a size small, so go up half a size. Wide fittings come in 8 to 13, and size exchanges are free.
    invented: Ridgelines run a full size large, so size down. They come in one width, and exchanges cost $12.
  - name: gift-cards
    team: billing
    article: Gift cards never expire and work online and in stores. Up to three can be used on one order. They have no cash value.
    questions:
      - I found a gift card from two years ago. Is it still good?
      - Can I use two gift cards on the same order?
      - Do gift cards work in your stores too?
    answer: Gift cards never expire and work both online and in stores. You can combine up to three on one order.
    invented: Gift cards expire after 12 months and only work online, one card to an order.
  - name: order-changes
    team: shipping
    alarming: 0.3
    article: An order can be changed or cancelled from your account within one hour. After that it is being packed and must be returned.
    questions:
      - I just ordered with my old address. Can I change it?
      - How do I cancel an order from this morning?
      - Can I add socks to the order I placed ten minutes ago?
    answer: You can change or cancel an order from your account within one hour. After that it is being packed, so it needs a return.
    invented: Orders can be changed right up to delivery. I have already updated yours, so there is nothing more to do.
  - name: rentals
    team: product
    article: Stores rent snowshoes for $15 a day and bear canisters for $5 a day. Book 48 hours ahead. Rentals are not shipped.
    questions:
      - Do you rent snowshoes?
      - I need a bear canister for one weekend. Do I have to buy one?
      - Can you mail rental gear to my hotel?
    answer: Our stores rent snowshoes at $15 a day and bear canisters at $5. Book 48 hours ahead and collect them in person.
    invented: All our gear can be rented, and we deliver it to any trailhead or hotel on the same day at no charge.
  # The article has a gap, so most answers on this topic fail, whatever the model.
  - name: customs
    team: billing
    article: Parcels sent abroad travel by air mail. Duty and import tax are the buyer's to pay.
    covered: 0.15
    questions:
      - How much customs duty will I pay on a tent sent to Norway?
      - Is import tax included, or does customs charge it later?
      - Customs is holding my parcel until I pay duty. Who do I pay?
      - Do I get the customs duty back if I return something?
      - Which customs code do you declare for sleeping bags?
      - Can you prepay customs duty and import tax for Canada?
      - Is there customs duty on a gift sent to Switzerland?
      - Why was the customs duty higher than the price of the socks?
    answer: Duty and import tax are yours to pay, and the carrier will tell you how before it delivers.
    invented: We pay all duty and import tax for you, in every country.
