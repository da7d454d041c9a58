"""Common given names, in lower case. Those that are also words or well-known places are left out."""

_NAMES = """
aaron aarav abdul abdullah abigail adam adrian ahmad ahmed aisha akira alan albert alberto alejandro alex
alexander alexandra alexei alfredo ali alice alicia amanda amelia amina amir amit amy ana ananya anastasia
andre andrea andreas andrew andrzej angela anil anita ann anna anne anthony antoine antonio anya arjun arthur
ashley astrid ava ayse barbara beatriz ben benjamin bernard betty bob brandon brenda brian bruce bruno camila
camille carl carla carlos carmen carol caroline catherine charles charlie chen chiara chloe chris christina
christine christopher claire clara claudia cynthia daniel daniela dave david deborah deepak dennis diana diane
diego dmitri donald donna dorothy dylan eduardo edward elena elijah elizabeth ella ellen emily emma emre eric
erik erika ethan eva evelyn fatima fatma felipe felix fernando fiona francesca francesco francisco gabriel
gabriela gary george giovanni giulia giuseppe greg gregory hana hannah hans harold harry haruto hassan heather
helen henry hiroshi hugo hussein ian ibrahim igor ines ingrid irina isaac isabel isabella ivan jacob jacques
james jan jane janet jason javier jean jeff jeffrey jennifer jeremy jerry jessica jim jing joan joao joe
johann johan john jonas jonathan jorge jose josé joseph joshua joyce juan judith julia julie julien justin
jürgen karen karim karl kate katarzyna katherine kathleen keith kelly kenji kenneth kevin khalid kimberly
klaus kwame kyle larry lars laura lauren layla leah lei leila lena leo leon liam linda lisa lorenzo louis
luca lucas lucia lucy luis luke lukas maja manuel marco marcus margaret maria maría marie mario marta martha
martin mary maryam mateo matteo matthew megan mehmet mei melissa mia michael michel michelle miguel mike
mikhail ming mohamed mohammad mohammed monica muhammad mustafa nadia nancy naomi natalia natalie natasha
nathan neha nicholas nicolas nicole nina noah nora oleg olga oliver olivia omar oscar pablo pamela paolo
patricia patrick paul paula pedro peter philip pierre piotr pooja priya rachel rafael rahul raj rajesh ralph
ravi raymond rebecca ricardo richard robert roberto roger rohan ronald rosa ruth ryan sam samantha samir
samuel sandra sanjay sara sarah scott sean sebastian sergei sergio sharon shirley silvia simon sofia sophia
sophie stefan stephanie stephen steve steven sunil susan sven takashi tatiana teresa thomas tim timothy tom
tomasz tony tyler valentina vanessa victor vikram vincent vladimir walter wei william yan yasmin yuki yusuf
zachary zainab zoe
"""

GIVEN_NAMES = frozenset(_NAMES.split())
